#include "distributed/collectives.hpp"

#include <limits>

#include "autograd/hooks.hpp"
#include "core/dtype.hpp"
#include "core/text.hpp"
#include "frit/ops.hpp"
#include "frit/runtime.hpp"
#include "ops/runtime/collective.hpp"

namespace frit::distributed {
namespace {

using Kind = CollectiveRequest::Kind;

std::string described(std::string_view name, const Tensor& x) { return text(name, " of ", x.dtype(), " ", x.shape()); }

std::string with_op(std::string_view name, ReduceOp op) {
  constexpr std::array<std::string_view, 4> words{"sum", "mean", "min", "max"};
  return text(name, " (", words.at(static_cast<std::size_t>(op)), ")");
}

bool is_extreme(ReduceOp op) { return op == ReduceOp::Min || op == ReduceOp::Max; }

void require_reducible(std::string_view name, DType dtype, ReduceOp op) {
  if (op == ReduceOp::Mean ? !is_inexact(dtype) : is_extreme(op) && is_complex(dtype))
    fail<DTypeError>(with_op(name, op), ": does not take ", dtype);
}

// Reduces in a dtype and a way that MPI and NCCL both have, and on which they agree.
Tensor reduce(const CollectiveRequest& call, const Tensor& x, const Group& group) {
  const DType dtype = x.dtype();
  const auto as = [&](const Tensor& other, ReduceOp op) {
    CollectiveRequest changed = call;
    changed.op = op;
    return reduce(changed, other, group);
  };
  const bool is_native = dtype == widened(dtype) || (dtype == uint8 && is_extreme(call.op));
  if (!is_native) return as(x.to(widened(dtype)), call.op).to(dtype);
  if (call.op == ReduceOp::Mean) return as(x / group.size(), ReduceOp::Sum);  // The sum might overflow.
  if (is_complex(dtype)) {
    const Tensors parts = unstack(as(stack({real(x), imag(x)}, -1), call.op), -1);
    return make_complex(parts[0], parts[1]);
  }
  if (dtype == uint64) {
    const std::int64_t flip = is_extreme(call.op) ? std::numeric_limits<std::int64_t>::min() : 0;
    return bitcast(as(bitcast(x, int64) ^ flip, call.op) ^ flip, uint64);
  }
  // Both libraries may drop a NaN, so a flag beside each number carries it.
  const bool is_flagged = is_floating(dtype) && is_extreme(call.op);
  const double winning = call.op == ReduceOp::Min ? -1 : 1;
  const Tensor sent = is_flagged ? stack({where(isnan(x), 0, x), isnan(x).to(dtype) * winning}, -1) : x;
  const Shape shape(sent.shape().begin() + (call.kind == Kind::ReduceScatter ? 1 : 0), sent.shape().end());
  Tensor result = record({call.kind, call.description, dtype, numel(shape), call.op}, group, sent, shape);
  if (!is_flagged) return result;
  const Tensors parts = unstack(result, -1);
  return where(parts[1] != 0, std::numeric_limits<double>::quiet_NaN(), parts[0]);
}

Tensor reduce(Kind kind, std::string_view name, const Tensor& x, ReduceOp op, const Group& group) {
  require_reducible(name, x.dtype(), op);
  return reduce({.kind = kind, .description = described(with_op(name, op), x), .op = op}, x.detach(), group);
}

// The share of the gradient of a minimum or maximum that this rank gets. Equal values share it evenly.
Tensor winning_share(const Tensor& x, const Tensor& result, const Group& group) {
  const Tensor wins = ((x.detach() == result) | isnan(x.detach())).to(widened(x.dtype()));
  return (wins / all_reduce(wins, ReduceOp::Sum, group)).to(x.dtype());
}

std::int64_t longest_share(std::int64_t total, const Group& group) { return even_share(total, 0, group.size()).size(); }

// The ranks' shares of the first axis, each padded to the longest, along a new axis before it.
Tensor as_rows(const Tensor& x, const Group& group) {
  Shape shape = x.shape();
  shape[0] = longest_share(x.size(0), group);
  shape.insert(shape.begin(), group.size());
  if (x.size(0) % group.size() == 0) return reshape(x, shape);
  Tensors rows;
  for (int rank = 0; rank < group.size(); ++rank) {
    const Span share = even_share(x.size(0), rank, group.size());
    rows.push_back(padded_to(x[Slice{share.begin, share.end}], shape[1]));
  }
  return stack(rows);
}

Tensor from_rows(const Tensor& rows, std::int64_t total) {
  const std::int64_t ranks = rows.size(0);
  const std::int64_t longer = total % ranks;
  if (longer == 0) return flatten(rows, 0, 1);
  return concat({flatten(rows[Slice{0, longer}], 0, 1), flatten(rows[{Slice{longer}, Slice{0, -1}}], 0, 1)});
}

}  // namespace

Tensor reduced(std::string_view name, const Tensor& x, ReduceOp op, const Group& group) {
  return reduce(Kind::AllReduce, name, x, op, group);
}

Tensor reduced_row(std::string_view name, const Tensor& rows, ReduceOp op, const Group& group) {
  return reduce(Kind::ReduceScatter, name, rows, op, group);
}

Tensor stacked(std::string_view name, const Tensor& x, const Group& group) {
  Shape shape = x.shape();
  shape.insert(shape.begin(), group.size());
  return record({Kind::AllGather, described(name, x), x.dtype(), x.numel()}, group, x, shape);
}

Tensor broadcast_from(std::string_view name, const Tensor& x, int root, const Group& group) {
  const std::string description = text(described(name, x), " from rank ", root);
  return record({Kind::Broadcast, description, x.dtype(), x.numel(), {}, root}, group, x, x.shape());
}

Tensor with_rule(std::string_view op, const Tensor& result, const Tensor& x,
                 std::function<Tensor(const Tensor&)> rule) {
  return autograd::joint_gradient(
      op, {result}, {x}, [each = std::move(rule)](const Tensors& gradients) { return Tensors{each(gradients[0])}; })[0];
}

std::int64_t checked_axis(std::string_view op, const Tensor& x, std::int64_t axis) {
  if (axis < -x.ndim() || axis >= x.ndim())
    fail<AxisError>(op, ": axis ", axis, " is out of range for ", x.ndim(), " dimensions");
  return axis < 0 ? axis + x.ndim() : axis;
}

Tensor own_share(const Tensor& x, std::int64_t axis, const Group& group) {
  return moveaxis(moveaxis(x, axis, 0)[group.share_of(x.size(axis))], 0, axis);
}

Tensor padded_to(const Tensor& x, std::int64_t size) {
  if (x.size(0) == size) return x;
  Shape missing = x.shape();
  missing[0] = size - x.size(0);
  return concat({x, zeros(missing, {x.dtype(), x.device()})});
}

void barrier(const Group& group) {
  synchronize();
  if (is_alone(group)) return;
  ops::flush_collectives();
  run_on_host({.description = "a barrier"}, Communicator::of(group));
}

Tensor all_reduce(const Tensor& x, ReduceOp op, const Group& group) {
  constexpr std::string_view name = "all_reduce";
  require_reducible(name, x.dtype(), op);
  if (is_alone(group)) return x;
  const Tensor result = reduced(name, x, op, group);
  if (!is_extreme(op)) return with_rule(name, result, x, [=](const Tensor& g) { return all_reduce(g, op, group); });
  return with_rule(name, result, x, [value = x.detach(), result, group](const Tensor& g) {
    const Tensor share = winning_share(value, result, group);
    return all_reduce(g, ReduceOp::Sum, group) * share;
  });
}

Tensor reduce_scatter(const Tensor& x, ReduceOp op, const Group& group, std::int64_t axis) {
  constexpr std::string_view name = "reduce_scatter";
  axis = checked_axis(name, x, axis);
  require_reducible(name, x.dtype(), op);
  if (is_alone(group)) return x;
  const std::int64_t total = x.size(axis);
  const CollectiveRequest call{
      .kind = Kind::ReduceScatter, .description = text(described(with_op(name, op), x), " on axis ", axis), .op = op};
  const Tensor row = reduce(call, as_rows(moveaxis(x.detach(), axis, 0), group), group);
  const Tensor result = moveaxis(row[Slice{0, even_share(total, group.rank(), group.size()).size()}], 0, axis);
  return with_rule(name, result, x, [=, value = is_extreme(op) ? x.detach() : Tensor()](const Tensor& g) {
    Tensor whole = all_gather(g, group, {axis, total});
    if (value.defined()) return whole * winning_share(value, all_reduce(value, op, group), group);
    return op == ReduceOp::Mean ? whole / group.size() : whole;
  });
}

Tensor all_gather(const Tensor& x, const Group& group, const GatherOptions& options) {
  constexpr std::string_view name = "all_gather";
  const std::int64_t axis = checked_axis(name, x, options.axis);
  const std::int64_t total = options.total.value_or(x.size(axis) * group.size());
  if (total < 0 || even_share(total, group.rank(), group.size()).size() != x.size(axis)) {
    fail<ShapeError>(name, ": ", x.size(axis), " is not the share of ", total, " that rank ", group.rank(), " of ",
                     group.size(), " has");
  }
  if (is_alone(group)) return x;
  const Tensor own = padded_to(moveaxis(x.detach(), axis, 0), longest_share(total, group));
  const Tensor rows = stacked(text(name, " (to ", total, " on axis ", axis, ")"), own, group);
  return with_rule(name, moveaxis(from_rows(rows, total), 0, axis), x,
                   [=](const Tensor& g) { return reduce_scatter(g, ReduceOp::Sum, group, axis); });
}

Tensor broadcast(const Tensor& x, int root, const Group& group) {
  constexpr std::string_view name = "broadcast";
  require_member(name, root, group);
  if (is_alone(group)) return x;
  return with_rule(name, broadcast_from(name, x, root, group), x, [=](const Tensor& g) {
    const Tensor all = all_reduce(g, ReduceOp::Sum, group);
    // Every rank's result stays on the tape, so that all take part in a second derivative.
    return where(full({}, group.rank() == root, {bool_, g.device()}), all, 0);
  });
}

Tensor all_to_all(const Tensor& x, const Group& group) {
  constexpr std::string_view name = "all_to_all";
  if (x.size(checked_axis(name, x, 0)) % group.size() != 0)
    fail<ShapeError>(name, ": ", group.size(), " ranks do not divide the first axis of ", x.shape());
  if (is_alone(group)) return x;
  const Tensor result =
      record({Kind::AllToAll, described(name, x), x.dtype(), x.numel() / group.size()}, group, x, x.shape());
  return with_rule(name, result, x, [=](const Tensor& g) { return all_to_all(g, group); });
}

}  // namespace frit::distributed
