#include "ops/array/indexed.hpp"
#include "ops/recording/formula_op.hpp"
#include "ops/recording/operation_with.hpp"
#include "tracing/attributes.hpp"

namespace frit {
namespace {

using autograd::Backward;
using autograd::differentiable;
using kernel::Prim;
using namespace ops;
using tracing::ScatterAttributes;

constexpr OperationWith<ScatterAttributes> scatter_op{
    {.name = "scatter", .complex = ComplexInputs::Componentwise, .traced_as = TracedAs::Scatter},
    [](Builder& builder, const Call& call, const ScatterAttributes& attributes) -> Values {
      std::array sources{call.inputs[1], call.inputs[2]};
      const Value target = builder.clone_to_update(
          builder.cast(call.inputs[0], attributes.combine ? widened(call.dtype) : call.dtype), sources);
      builder.scatter(target, attributes.axis, sources[0], sources[1], attributes.combine, attributes.wraps);
      return {target};
    }};

Tensor record(const Tensor& x, std::int64_t axis, const Tensor& index, const Tensor& updates,
              std::optional<Prim> combine, bool wraps = true) {
  return Record(scatter_op, x.shape(), x.dtype(), {axis, combine, wraps})
      .inputs({x, index, updates})
      .label(Indexing::current())
      .submit();
}

Tensor filled(const Tensor& index, Scalar value, DType dtype) {
  return full(index.shape(), value, beside(index, dtype));
}

// Ties share the gradient evenly.
Tensor extreme_at(const Tensor& x, std::int64_t axis, const Tensor& index, const Tensor& updates, Prim prim) {
  const Tensor y = record(x, axis, index, updates, prim);
  return differentiable("scatter_reduce", y, {x, updates}, {x, index, updates, y}, [axis](const Backward& backward) {
    const Tensor& at = backward.saved[1];
    const Tensor own_wins = backward.saved[0] == backward.saved[3];
    const Tensor update_wins = backward.saved[2] == gather_exactly(backward.saved[3].detach(), axis, at);
    const Tensor share = backward.grad / add_at(own_wins.to(int32), axis, at, update_wins.to(int32));
    return backward.input == 0 ? own_wins * share : update_wins * gather_exactly(share, axis, at);
  });
}

Tensor multiply_at(const Tensor& x, std::int64_t axis, const Tensor& index, const Tensor& updates) {
  const auto rule = [axis](const Backward& backward) {
    const DType wide = widened(backward.grad.dtype());
    const Tensor& at = backward.saved[1];
    const std::array factors{backward.saved[0].to(wide), backward.saved[2].to(wide)};
    const auto own_share = [&](const Tensor& total) {
      return backward.input == 0 ? total : gather_exactly(total, axis, at);
    };
    // The product of the other factors, without dividing by zero. A lone zero among them stays a factor, so that the
    // second derivative is right too.
    const auto without_zeros = [&](std::size_t i) { return where(factors[i] == 0, 1, factors[i]); };
    const auto among_others = [&](const auto& of) {
      return own_share(add_at(of(factors[0]), axis, at, of(factors[1]))) - of(factors[backward.input]);
    };
    const Tensor count = among_others([](const Tensor& factor) { return (factor == 0).to(int32); });
    const Tensor zero = among_others([](const Tensor& factor) { return where(factor == 0, factor, 0); });
    return own_share(backward.grad * multiply_at(without_zeros(0), axis, at, without_zeros(1))) /
           without_zeros(backward.input) * where(count == 1, zero, count == 0);
  };
  return differentiable("scatter_reduce", record(x, axis, index, updates, Prim::Multiply), {x, updates},
                        {x, index, updates}, rule);
}

Scalar neutral(ScatterReduction reduction, DType dtype) {
  if (reduction < ScatterReduction::Max) return reduction == ScatterReduction::Prod ? 1 : 0;
  const bool lowest = reduction == ScatterReduction::Max;
  if (is_integer(dtype)) return lowest ? Scalar(iinfo(dtype).min) : Scalar(iinfo(dtype).max);
  return kernel::identity(lowest ? Prim::Maximum : Prim::Minimum, dtype);
}

Tensor reduce_at(const Tensor& x, std::int64_t axis, const Tensor& index, const Tensor& updates,
                 ScatterReduction reduction, bool include_self) {
  const DType dtype = x.dtype();
  const Tensor start = include_self ? x : store_at(x, axis, index, filled(index, neutral(reduction, dtype), dtype));
  switch (reduction) {
    case ScatterReduction::Sum: return add_at(start, axis, index, updates);
    case ScatterReduction::Prod: return multiply_at(start, axis, index, updates);
    case ScatterReduction::Max: return extreme_at(start, axis, index, updates, Prim::Maximum);
    case ScatterReduction::Min: return extreme_at(start, axis, index, updates, Prim::Minimum);
    case ScatterReduction::Mean: break;
  }
  const Tensor count =
      maximum(add_at(full(x.shape(), include_self, beside(x, int32)), axis, index, filled(index, 1, int32)), 1);
  const Tensor total = add_at(start.to(widened(dtype)), axis, index, updates.to(widened(dtype)));
  return (is_inexact(dtype) ? total / count : floor_divide(total, count.to(total.dtype()))).to(dtype);
}

// Applies `update` to the part of `x` that `index` reaches, with the part of `source` that it reaches.
template <class Update>
Tensor scattered(const char* op, const Tensor& x, std::int64_t axis, const Tensor& index, const Operand& source,
                 Update update) {
  const Indexing named(op);
  const Indices reached = reach_of(op, x.shape(), axis, index);
  Tensor values;
  if (source.is_number() || rank_of(op, source.tensor()) == 0) {
    values = fitted(op, source, index.shape(), x);
  } else {
    const Shape& shape = source.tensor().shape();
    if (!std::ranges::equal(index.shape(), shape, std::less_equal()))
      fail<ShapeError>(op, ": indices of shape ", index.shape(), " do not fit within a source of shape ", shape);
    Indices used;
    for (const std::int64_t size : index.shape()) used.emplace_back(Slice{0, size});
    values = fitted(op, source.tensor()[used], index.shape(), x);
  }
  return with_updated(x, reached, update(x[reached], values));
}

}  // namespace

Tensor ops::add_at(const Tensor& x, std::int64_t axis, const Tensor& index, const Tensor& updates, bool wraps) {
  return differentiable("scatter_reduce", record(x, axis, index, updates, Prim::Add, wraps), {x, updates},
                        {autograd::if_needed_by(updates, index)}, [axis, wraps](const Backward& backward) {
                          return backward.input == 0 ? backward.grad
                                                     : gather_exactly(backward.grad, axis, backward.saved[0], wraps);
                        });
}

Tensor ops::store_at(const Tensor& x, std::int64_t axis, const Tensor& index, const Tensor& updates) {
  return differentiable(
      "scatter", record(x, axis, index, updates, {}), {x, updates}, {index}, [axis](const Backward& backward) {
        const Tensor& at = backward.saved[0];
        return backward.input == 0 ? store_at(backward.grad, axis, at, filled(at, 0, backward.grad.dtype()))
                                   : gather_exactly(backward.grad, axis, at);
      });
}

// Each update is replaced by the last one for its element, so that the order of the writes does not matter.
Tensor ops::replace_at(const Tensor& x, std::int64_t axis, const Tensor& index, const Tensor& updates) {
  const Tensor spread = broadcast_to(index, updates.shape());
  const bool all_equal = layout_of(*node_of(updates)).strides[axis] == 0 && !autograd::is_recorded({updates});
  if (index.size(axis) <= 1 || all_equal) return store_at(x, axis, spread, updates);
  const Tensor turns =
      broadcast_to(positions_along(index, axis, index.size(axis) <= INT32_MAX ? int32 : int64), index.shape());
  const Tensor none = zeros(with_size(index.shape(), axis, x.size(axis)), beside(x, turns.dtype()));
  const Tensor winners = gather_exactly(record(none, axis, index, turns, Prim::Maximum), axis, index);
  const Tensor last = gather_exactly(updates.detach(), axis, broadcast_to(winners, updates.shape()));
  return store_at(x, axis, spread, where(winners == turns, updates, last));
}

Tensor scatter(const Tensor& x, std::int64_t axis, const Tensor& index, const Operand& source) {
  axis = axis_of("scatter", x, axis);
  return scattered("scatter", x, axis, index, source,
                   [&](const Tensor& part, const Tensor& values) { return replace_at(part, axis, index, values); });
}

Tensor scatter_reduce(const Tensor& x, std::int64_t axis, const Tensor& index, const Operand& source,
                      ScatterReduction reduction, const ScatterOptions& options) {
  axis = axis_of("scatter_reduce", x, axis);
  if (reduction != ScatterReduction::Sum && reduction != ScatterReduction::Mean)
    require_real("scatter_reduce with prod, max or min", x);
  return scattered("scatter_reduce", x, axis, index, source, [&](const Tensor& part, const Tensor& values) {
    return reduce_at(part, axis, index, values, reduction, options.include_self);
  });
}

Tensor put(const Tensor& x, const Tensor& indices, const Operand& values) {
  const Indexing named("put");
  check_indices("put", indices, numel(node_of(x, "put")->shape));
  return reshape(replace_at(flatten(x), 0, flatten(indices), flatten(fitted("put", values, indices.shape(), x))),
                 x.shape());
}

Tensor bincount(const Tensor& x, const BincountOptions& options) {
  const Tensor& weights = options.weights;
  check_indices("bincount", x, 1);
  if (x.ndim() != 1 || (weights.defined() && weights.shape() != x.shape()))
    fail<ShapeError>("bincount: needs a vector and weights of its shape, not shape ", x.shape());
  if (options.minlength < 0) fail<ValueError>("bincount: minlength ", options.minlength, " is negative");
  std::int64_t length = options.minlength;
  if (x.numel() > 0) {
    const std::vector<std::int64_t> range = stack({min(x), max(x)}).to_vector<std::int64_t>();
    if (range[0] < 0 || range[1] < 0 || range[1] == INT64_MAX)
      fail<ValueError>("bincount: needs numbers from 0 to below 2^63, not ", range[0], " to ", range[1]);
    length = std::max(length, range[1] + 1);
  }
  const Tensor each = weights.defined() ? weights.to(inexact(weights.dtype())) : filled(x, 1, int64);
  return add_at(zeros({length}, beside(x, each.dtype())), 0, x, each);
}

}  // namespace frit
