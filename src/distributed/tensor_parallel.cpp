#include "frit/distributed/tensor_parallel.hpp"

#include "autograd/hooks.hpp"
#include "core/text.hpp"
#include "distributed/collectives.hpp"
#include "distributed/shared_faults.hpp"
#include "distributed/variables.hpp"
#include "distributed/world.hpp"
#include "frit/ops.hpp"

namespace frit::distributed {
namespace {

// The number of units in each part of an axis.
std::int64_t count_units(std::string_view op, std::int64_t size, const Split& split, const Group& group) {
  if (split.parts < 1 || split.unit < 1 || size % split.parts != 0 || size / split.parts % split.unit != 0)
    fail<ShapeError>(op, ": an axis of ", size, " is not ", split.parts, " parts in units of ", split.unit);
  const std::int64_t units = size / split.parts / split.unit;
  if (units < group.size())
    fail<ShapeError>(op, ": ", units, " heads or features are too few for ", group.size(), " ranks");
  return units;
}

// Applies `change` to `x` with its axis as three: parts, units and their elements.
template <class Change>
Tensor by_units(const Tensor& x, std::int64_t axis, const Split& split, Change change) {
  Shape shape = x.shape();
  shape[axis] = split.unit;
  shape.insert(shape.begin() + axis, x.size(axis) / split.parts / split.unit);
  shape.insert(shape.begin() + axis, split.parts);
  return flatten(change(reshape(x, shape), axis + 1), axis, axis + 2);
}

}  // namespace

void split_parameter(const Parameter& parameter, std::int64_t axis, const Group& group, const Split& split) {
  if (ranks_drew_apart() && !is_alone(group)) {
    fail<ValueError>(
        "split_parameter: each rank drew random numbers from a seed of its own, so their weights may differ; "
        "call world() or manual_seed before making the model, or broadcast_parameters afterwards");
  }
  constexpr std::string_view op = "split_parameter";
  if (!parameter.defined()) return;
  require_not_averaged(op, parameter);
  Placement placement = placement_now(parameter);
  if (!placement.split_over.empty())
    fail<ValueError>(op, ": it is split already; it may be tied to another layer's, or belong to a pipeline");
  const Tensor whole = parameter;
  axis = checked_axis(op, whole, axis);
  const std::int64_t units = count_units(op, whole.size(axis), split, group);
  if (is_alone(group)) return;
  const Span own = even_share(units, group.rank(), group.size());
  placement.region.axis = axis;
  for (std::int64_t first = 0; first < units * split.parts; first += units)
    placement.region.slices.push_back({(first + own.begin) * split.unit, (first + own.end) * split.unit});
  placement.split_over.push_back(Communicator::of(group));
  placement.watchers.push_back(watch_for_faults(parameter, group));
  const Tensor share = copied_slices(whole, axis, placement.region.slices);
  autograd::place(parameter, std::move(placement), share);
}

Tensor copy_to_group(const Tensor& x, const Group& group) {
  if (is_alone(group) || !x.requires_grad()) return x;
  return with_rule("copy_to_group", x, x, [=](const Tensor& g) { return reduce_from_group(g, group); });
}

Tensor reduce_from_group(const Tensor& x, const Group& group) {
  constexpr std::string_view op = "reduce_from_group";
  if (is_alone(group)) return x;
  return with_rule(op, reduced(op, x, ReduceOp::Sum, group), x,
                   [=](const Tensor& g) { return copy_to_group(g, group); });
}

Tensor scatter_to_group(const Tensor& x, std::int64_t axis, const Group& group, const Split& split) {
  constexpr std::string_view op = "scatter_to_group";
  axis = checked_axis(op, x, axis);
  const std::int64_t total = x.size(axis);
  count_units(op, total, split, group);
  if (is_alone(group)) return x;
  const Tensor share = by_units(x.detach(), axis, split,
                                [&](const Tensor& units, std::int64_t at) { return own_share(units, at, group); });
  return with_rule(op, share, x, [=](const Tensor& g) { return gather_from_group(g, axis, total, group, split); });
}

Tensor gather_from_group(const Tensor& x, std::int64_t axis, std::int64_t total, const Group& group,
                         const Split& split) {
  constexpr std::string_view op = "gather_from_group";
  axis = checked_axis(op, x, axis);
  const std::int64_t count = count_units(op, total, split, group);
  const std::int64_t own = even_share(count, group.rank(), group.size()).size() * split.parts * split.unit;
  if (x.size(axis) != own) fail<ShapeError>(op, ": this rank's share of ", total, " is ", own, ", not ", x.size(axis));
  if (is_alone(group)) return x;
  const Tensor whole = by_units(x.detach(), axis, split, [&](const Tensor& units, std::int64_t at) {
    return all_gather(units, group, {at, count});
  });
  return with_rule(op, whole, x, [=](const Tensor& g) { return scatter_to_group(g, axis, group, split); });
}

ColumnParallelLinear::ColumnParallelLinear(nn::Linear layer, Group group, const ColumnParallelOptions& options)
    : weight(std::move(layer.weight)),
      bias(std::move(layer.bias)),
      group_(std::move(group)),
      options_(options),
      out_features_(weight.shape()[0]) {
  for (const Parameter& variable : {weight, bias}) split_parameter(variable, 0, group_, options.split);
}

Tensor ColumnParallelLinear::forward(const Tensor& x) const {
  const Tensor share = linear(copy_to_group(x, group_), weight, bias);
  return options_.gather_output ? gather_from_group(share, -1, out_features_, group_, options_.split) : share;
}

RowParallelLinear::RowParallelLinear(nn::Linear layer, Group group, const RowParallelOptions& options)
    : weight(std::move(layer.weight)), bias(std::move(layer.bias)), group_(std::move(group)), options_(options) {
  split_parameter(weight, 1, group_, options.split);
}

Tensor RowParallelLinear::forward(const Tensor& x) const {
  if (is_alone(group_)) return linear(x, weight, bias);
  const Tensor share = options_.input_is_parallel ? x : scatter_to_group(x, -1, group_, options_.split);
  const Tensor sum = reduce_from_group(linear(share, weight), group_);
  return bias.defined() ? (sum + bias).to(sum.dtype()) : sum;
}

ParallelAttention::ParallelAttention(nn::MultiheadAttention layer, const Group& group)
    : num_heads(layer.num_heads),
      dropout(layer.dropout),
      add_zero_attn(layer.add_zero_attn),
      batch_first(layer.batch_first),
      in_proj_weight(layer.in_proj_weight),
      q_proj_weight(layer.q_proj_weight),
      k_proj_weight(layer.k_proj_weight),
      v_proj_weight(layer.v_proj_weight),
      in_proj_bias(layer.in_proj_bias),
      bias_k(layer.bias_k),
      bias_v(layer.bias_v),
      out_proj([&] {
        const Split heads{.unit = layer.out_proj.weight.shape()[0] / num_heads};
        return RowParallelLinear(std::move(layer.out_proj), group, {heads});
      }()),
      group_(group) {
  const std::int64_t head = out_proj.weight.shape()[0] / num_heads;
  for (const Parameter& variable : {in_proj_weight, in_proj_bias}) split_parameter(variable, 0, group, {3, head});
  for (const Parameter& variable : {q_proj_weight, k_proj_weight, v_proj_weight})
    split_parameter(variable, 0, group, {1, head});
  for (const Parameter& variable : {bias_k, bias_v}) split_parameter(variable, -1, group, {1, head});
}

nn::AttentionResult ParallelAttention::forward(const Tensor& query, const Tensor& key, const Tensor& value,
                                               const nn::AttentionMasks& masks) {
  nn::AttentionMasks own = masks;
  own.average_attn_weights = false;
  own.key_padding_mask = copy_to_group(masks.key_padding_mask, group_);
  if (const Tensor& mask = masks.attn_mask; mask.defined() && mask.ndim() == 3) {
    own.attn_mask = scatter_to_group(mask, 0, group_, {.parts = mask.size(0) / num_heads});
  } else {
    own.attn_mask = copy_to_group(mask, group_);
  }
  const Tensor q = copy_to_group(query, group_);
  const Tensor k = autograd::is_same(key, query) ? q : copy_to_group(key, group_);
  const Tensor v = autograd::is_same(value, key) ? k : copy_to_group(value, group_);
  const detail::AttentionHeads heads{even_share(num_heads, group_.rank(), group_.size()).size(),
                                     training() ? dropout : 0,
                                     add_zero_attn,
                                     batch_first,
                                     in_proj_weight,
                                     q_proj_weight,
                                     k_proj_weight,
                                     v_proj_weight,
                                     in_proj_bias,
                                     bias_k,
                                     bias_v};
  auto [mixed, weights] = heads.attend(q, k, v, own);
  if (weights.defined()) weights = gather_from_group(weights, -3, num_heads, group_);
  if (weights.defined() && masks.average_attn_weights) weights = mean(weights, -3);
  return {out_proj(mixed), weights};
}

}  // namespace frit::distributed
