#include "ops/nn/attention.hpp"

#include <cmath>
#include <limits>
#include <ranges>

#include "autograd/tape.hpp"
#include "core/dtype.hpp"
#include "core/settings.hpp"
#include "frit/ops.hpp"
#include "frit/random.hpp"
#include "kernel/backend.hpp"
#include "ops/nn/attention_padding.hpp"
#include "ops/nn/attention_visibility.hpp"
#include "ops/recording/autocast.hpp"
#include "ops/recording/draws.hpp"
#include "ops/recording/formula_op.hpp"
#include "ops/recording/operation_with.hpp"
#include "ops/recording/tracer.hpp"

namespace frit {
namespace {

using kernel::Attention;
using namespace ops;

constexpr std::string_view name = "scaled_dot_product_attention";

constexpr std::int64_t most_rows = 1'000'000'000;  // Four numbers for each still have 32-bit positions.

// The kernels' results are recorded as [batch, length, heads, size], which is how they lie in memory and what the next
// layer wants. Swapping the middle axes goes both ways.
const Shape swap_heads{0, 2, 1, 3};

struct AttentionAttributes {
  bool causal, masked, packed;
  bool splits_log_sums;
  std::int64_t window;
  double scale, dropout, softcap;
};

template <bool gradient>
Values lower_attention(Builder& builder, const Call& call, const AttentionAttributes& attributes) {
  const Shape& query = call.inputs[Attention::Query].shape;
  const Shape& value = call.inputs[Attention::Value].shape;
  Values results = builder.attention({.gradient = gradient,
                                      .batch = query[0],
                                      .heads = query[1],
                                      .key_heads = value[1],
                                      .queries = query[2],
                                      .keys = value[2],
                                      .size = query[3],
                                      .value_size = value[3],
                                      .causal = attributes.causal,
                                      .masked = attributes.masked,
                                      .packed = attributes.packed,
                                      .window = attributes.window,
                                      .splits_log_sums = !gradient && attributes.splits_log_sums,
                                      .scale = attributes.scale,
                                      .dropout = attributes.dropout,
                                      .softcap = attributes.softcap},
                                     call.inputs);
  for (Value& result : std::span(results).first(gradient ? 3 : 1)) result = permute(result, swap_heads);
  return results;
}

constexpr OperationWith<AttentionAttributes> attention_op{{.name = "attention", .autocast = AutocastClass::Narrow},
                                                          lower_attention<false>};
constexpr OperationWith<AttentionAttributes> attention_gradient{{.name = "attention gradient"}, lower_attention<true>};

Record with_inputs(Record record, std::span<const Tensor> tensors) {
  for (const Tensor& tensor : tensors) {
    if (tensor.defined()) record.input(tensor);
  }
  return record;
}

double scale_for(const Tensor& query, const AttentionOptions& options) {
  return options.scale.value_or(1 / std::sqrt(std::max(static_cast<double>(query.size(-1)), 1.0)));
}

std::int64_t heads_of(const Tensor& x) { return x.ndim() > 2 ? x.size(-3) : 1; }

// Gives each of `heads` query heads its own view of the head that it shares.
Tensor repeat_heads(const Tensor& x, std::int64_t heads) {
  if (heads_of(x) == 1 || heads_of(x) >= heads) return x;
  Shape shape = x.shape();
  shape.insert(shape.end() - 2, heads / heads_of(x));
  return flatten(broadcast_to(expand_dims(x, -3), shape), -4, -3);
}

// The same gradient from whole matrices of scores, so that it has derivatives of its own.
Tensor composed_gradient(const autograd::Backward& backward, const AttentionAttributes& attributes) {
  if (attributes.dropout > 0) fail<AutogradError>(name, ": with dropout there is no second or forward derivative");
  const DType wide = widened(backward.grad.dtype());
  AttentionOptions options{.attn_mask = backward.saved[5], .is_causal = attributes.causal, .scale = attributes.scale};
  if (attributes.window > 0) options.window = attributes.window;
  if (attributes.softcap > 0) options.softcap = attributes.softcap;
  if (attributes.packed) options.sequence_ids = backward.saved[6][{ellipsis, 0}];
  return autograd::gradient_through(
      backward, {backward.saved.begin(), backward.saved.begin() + 3}, [&](const Tensors& in) {
        return matmul(attention_weights(in[0], in[1], options), repeat_heads(in[2].to(wide), heads_of(in[0])));
      });
}

Tensor dropout_seeds(Device device) {
  const DropoutDraws own_to_the_rank;
  return randint(0, Attention::seed_limit, {2}, {.device = device});
}

// The gradient works the weights out again as exp(score - log sum). In a row that a mask lowers by 1e9, rounding takes
// the sum's own share out of the log sum, and the weights no longer add up to 1. All gradients are linear in a row's
// incoming one, so scaling that puts them right.
struct LogSums {
  LogSums(const Tensor& stored, bool is_split) : rounded(stored) {
    static const FormulaOp lost_share("attention", kernel::Accepts::Floats, "top, rest, rounded",
                                      "where(abs(rounded) < inf, exp((rounded - top) - rest), 1)");
    if (!is_split) return;
    const Tensors parts = split(stored, 2, 0);
    rounded = parts[0] + parts[1];
    correction = lost_share(parts[0], parts[1], rounded);
  }

  Tensor rounded;
  Tensor correction;
};

// For a back end that gives only the rounded log sums. The mask is raised so that each row's largest entry is 0, which
// changes no weight.
Tensor levelled(const AttentionOptions& options, std::int64_t queries, std::int64_t keys) {
  const Tensor& mask = options.attn_mask;
  const Tensor visible = hidden_unless(visible_keys(options, queries, keys, mask.device()), mask);
  const Tensor top = max(visible, -1, {.keepdims = true});
  return visible - where(isfinite(top), top, 0);
}

kernel::AttentionSupport support_for(const Tensor& query, const Tensor& value, const AttentionOptions& options) {
  const kernel::Capabilities& device = kernel::planning_capabilities(query.device());
  kernel::AttentionSupport support = device.attention({.batch = query.size(0),
                                                       .heads = query.size(1),
                                                       .key_heads = value.size(1),
                                                       .queries = query.size(2),
                                                       .keys = value.size(2),
                                                       .size = query.size(3),
                                                       .value_size = value.size(3),
                                                       .causal = options.is_causal,
                                                       .masked = options.attn_mask.defined(),
                                                       .packed = options.sequence_ids.defined(),
                                                       .window = options.window.value_or(0),
                                                       .softcap = options.softcap.value_or(0)},
                                                      query.dtype(), settings().deterministic);
  constexpr int bindings_for_both = 9;
  if (options.attn_mask.defined() && options.sequence_ids.defined() && device.max_bindings < bindings_for_both)
    support.needs_locality_as_mask = true;
  return support;
}

// On four-dimensional operands of one dtype.
Tensor flash_attention(const Tensor& query, const Tensor& key, const Tensor& value, const AttentionOptions& options,
                       bool splits_log_sums) {
  const Tensor& mask = options.attn_mask;
  const Tensor seeds = options.dropout_p > 0 ? dropout_seeds(query.device()) : Tensor();
  const Tensor bounds = options.sequence_ids.defined() ? sequence_bounds(options.sequence_ids) : Tensor();
  const AttentionAttributes attributes{.causal = options.is_causal,
                                       .masked = mask.defined(),
                                       .packed = bounds.defined(),
                                       .splits_log_sums = splits_log_sums,
                                       .window = options.window.value_or(0),
                                       .scale = scale_for(query, options),
                                       .dropout = options.dropout_p,
                                       .softcap = options.softcap.value_or(0)};
  const DType dtype = query.dtype();
  const Shape shape{query.size(0), query.size(2), query.size(1), value.size(3)};
  const std::vector<Tensor> results =
      with_inputs(Record(attention_op, shape, dtype, attributes), std::array{query, key, value, mask, bounds, seeds})
          .submit_tuple(
              {{shape, dtype}, {{shape[0] * (splits_log_sums ? 2 : 1), shape[2], shape[1], 1}, widened(dtype)}});
  const Tensor output = permute_dims(results[0], swap_heads);
  const auto rule = [attributes, dtype](const autograd::Backward& backward) {
    if (is_grad_enabled()) return composed_gradient(backward, attributes);
    const auto part = [&](std::size_t i) {
      return Record::Part{permuted(backward.saved[i].shape(), swap_heads), dtype};
    };
    if (backward.memo.empty()) {
      const LogSums sums(backward.saved[4], attributes.splits_log_sums);
      Record record = with_inputs(Record(attention_gradient, {}, dtype, attributes), backward.saved.first(4));
      record.input(sums.rounded)
          .input(sums.correction.defined() ? (backward.grad * sums.correction).to(dtype) : backward.grad);
      backward.memo =
          with_inputs(std::move(record), backward.saved.subspan(5)).submit_tuple({part(0), part(1), part(2)});
    }
    return permute_dims(backward.memo[backward.input], swap_heads);
  };
  return autograd::differentiable(name, output, {query, key, value},
                                  {query, key, value, output, results[1], mask, bounds, seeds}, rule);
}

void check_locality(const AttentionOptions& options, const Shape& scores, Device device) {
  if (options.window && *options.window < 1)
    fail<ValueError>(name, ": a window has at least one key, not ", *options.window);
  const Tensor& ids = options.sequence_ids;
  if (!ids.defined()) return;
  if (!is_integer(ids.dtype())) fail<DTypeError>(name, ": sequence_ids must be integers, not ", ids.dtype());
  if (ids.device() != device)
    fail<DeviceError>(name, ": sequence_ids are on ", ids.device(), " and the queries on ", device);
  if (scores.back() != scores[scores.size() - 2])
    fail<ShapeError>(name, ": packed sequences need as many keys as queries, not scores of shape ", scores);
  Shape wanted(scores.begin(), scores.end() - 3);
  wanted.push_back(scores.back());
  const auto fits = [&](std::int64_t back) {
    return ids.size(-back) == wanted.end()[-back] || (back > 1 && ids.size(-back) == 1);
  };
  if (ids.ndim() == 0 || ids.ndim() > std::ssize(wanted) ||
      !std::ranges::all_of(std::views::iota(std::int64_t{1}, ids.ndim() + 1), fits))
    fail<ShapeError>(name, ": sequence_ids of shape ", ids.shape(), " do not broadcast to ", wanted);
}

// The shape of the scores, with at least three dimensions.
Shape checked_scores(const Tensor& query, const Tensor& key, const Tensor& value, const AttentionOptions& options) {
  Shape shape{1};
  for (const Tensor& x : {query, key, value}) {
    require_floating(name, x);
    if (x.ndim() < 2) fail<ShapeError>(name, ": needs tensors [..., length, size], not shape ", x.shape());
    Shape leading(x.shape().begin(), x.shape().end() - 2);
    if (heads_of(x) > 1 && heads_of(query) > heads_of(x)) {
      if (!options.enable_gqa || heads_of(query) % heads_of(x) != 0) {
        fail<ShapeError>(name, ": queries of shape ", query.shape(), " cannot share the heads of shape ", x.shape(),
                         options.enable_gqa ? ", which do not divide theirs" : " without enable_gqa");
      }
      leading.back() = 1;
    }
    broadcast_into(name, shape, leading);
  }
  if (query.size(-1) != key.size(-1) || key.size(-2) != value.size(-2)) {
    fail<ShapeError>(name, ": shapes ", query.shape(), ", ", key.shape(), " and ", value.shape(),
                     " do not fit: keys need the queries' size and the values' length");
  }
  if (std::isnan(options.dropout_p) || options.dropout_p < 0 || options.dropout_p > 1)
    fail<ValueError>(name, ": the dropout probability ", options.dropout_p, " is not between 0 and 1");
  if (options.softcap && (*options.softcap <= 0 || !std::isfinite(static_cast<float>(*options.softcap))))
    fail<ValueError>(name, ": the soft cap must be positive and finite, not ", *options.softcap);
  shape.push_back(query.size(-2));
  if (std::max(numel(shape), key.size(-2)) > most_rows)
    fail<ShapeError>(name, ": there are more than ", most_rows, " keys, or queries in all");
  shape.push_back(key.size(-2));
  if (const Tensor& mask = options.attn_mask; mask.defined()) {
    if (mask.dtype() != bool_ && !is_floating(mask.dtype()))
      fail<DTypeError>(name, ": the mask must be bool or floating-point, not ", mask.dtype());
    Shape joint = shape;
    broadcast_into(name, joint, mask.shape());
    if (joint != shape)
      fail<ShapeError>(name, ": a mask of shape ", mask.shape(), " does not fit scores of shape ", shape);
  }
  check_locality(options, shape, query.device());
  return shape;
}

// `x` as [batch, heads, rows, columns], where the batch joins the axes of `batch`.
Tensor with_one_batch_axis(const Tensor& x, Shape batch, std::int64_t heads) {
  const Shape joined{numel(batch), heads, x.ndim() > 1 ? x.size(-2) : 1, x.ndim() > 0 ? x.size(-1) : 1};
  batch.append(joined.begin() + 1, joined.end());
  return reshape(broadcast_to(x, batch), joined);
}

Tensor fused_attention(std::array<Tensor, 3> operands, AttentionOptions given, const Shape& scores) {
  auto& [q, k, v] = operands;
  const DType dtype = q.dtype();
  const std::int64_t heads = scores[scores.size() - 3];
  Shape shape(scores.end() - std::max({q.ndim(), k.ndim(), v.ndim()}), scores.end());
  shape.back() = v.size(-1);
  const Shape batch(scores.begin(), scores.end() - 3);
  const std::int64_t key_heads = heads_of(k) == heads_of(v) ? heads_of(k) : heads;
  const std::int64_t queries = q.size(-2);
  operands = {with_one_batch_axis(q, batch, heads), with_one_batch_axis(repeat_heads(k, key_heads), batch, key_heads),
              with_one_batch_axis(repeat_heads(v, key_heads), batch, key_heads)};
  Tensor& mask = given.attn_mask;
  if (mask.defined()) mask = with_one_batch_axis(mask.detach(), batch, heads_of(mask));
  if (Tensor& ids = given.sequence_ids; ids.defined()) {
    Shape each = batch;
    each.push_back(queries);
    ids = reshape(broadcast_to(ids, each), {numel(batch), queries});
  }
  kernel::AttentionSupport support = support_for(q, v, given);
  if (support.needs_locality_as_mask) {
    const AttentionOptions local{.window = std::exchange(given.window, {}),
                                 .sequence_ids = std::exchange(given.sequence_ids, {})};
    mask = hidden_unless(visible_keys(local, queries, k.size(2), q.device()), mask);
    if (mask.ndim() == 2) mask = mask[{newaxis, newaxis}];
    support = support_for(q, v, given);
  }
  const bool is_additive = mask.defined() && mask.dtype() != bool_;
  const bool levels_mask = is_additive && mask.dtype() == dtype && !support.splits_log_sums;
  if (levels_mask) mask = levelled(given, q.size(2), k.size(2));
  if (support.padded_queries > q.size(2) || support.padded_keys > k.size(2))
    pad_lengths(operands, given, {support.padded_queries, support.padded_keys});
  if (mask.defined()) mask = broadcast_to(mask, {numel(batch), heads, q.size(2), k.size(2)});
  const Tensor output =
      flash_attention(q, k, v, given, is_additive && !levels_mask && autograd::is_recorded({q, k, v}));
  return reshape(q.size(2) == queries ? output : output[{Slice{}, Slice{}, Slice{0, queries}}], shape);
}

}  // namespace

bool ops::is_attention(const graph::Node& node, bool gradient) {
  return node.op == (gradient ? &attention_gradient : &attention_op);
}

Tensor ops::attention_weights(const Tensor& query, const Tensor& key, const AttentionOptions& options) {
  constexpr double lowest = -std::numeric_limits<double>::infinity();
  const Autocast off(std::nullopt);
  const DType wide = widened(query.dtype());
  Tensor scores =
      matmul(query.to(wide) * scale_for(query, options), transpose(repeat_heads(key.to(wide), heads_of(query))));
  if (options.softcap) scores = tanh(scores / *options.softcap) * *options.softcap;
  if (const Tensor& mask = options.attn_mask; mask.defined())
    scores = mask.dtype() == bool_ ? hidden_unless(mask, scores) : scores + mask.to(wide);
  scores = hidden_unless(visible_keys(options, scores.size(-2), scores.size(-1), scores.device()), scores);
  const auto weights = [&] {
    const Tensor blind = all(scores == lowest, -1, {.keepdims = true});
    return where(blind, 0, softmax(where(blind, 0, scores)));
  };
  // Other runtimes recognise attention by a plain softmax.
  const auto portable = [&] { return options.attn_mask.defined() || options.window ? weights() : softmax(scores); };
  return dropout(decomposed_in_traces(portable, weights), options.dropout_p);
}

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options) {
  const Shape scores = checked_scores(query, key, value, options);
  std::array operands{autocast(attention_op, query), autocast(attention_op, key), autocast(attention_op, value)};
  const DType dtype = result_type(result_type(operands[0].dtype(), operands[1].dtype()), operands[2].dtype());
  for (Tensor& operand : operands) operand = operand.to(dtype);
  const Tensor& q = operands[0];
  const Tensor& k = operands[1];
  const Tensor& v = operands[2];
  AttentionOptions given = options;
  given.attn_mask = autocast(attention_op, options.attn_mask);
  const Autocast off(std::nullopt);
  if (given.window >= std::max(q.size(-2), k.size(-2))) given.window.reset();
  if (scale_for(q, given) == 0) given.softcap.reset();

  const std::int64_t heads = scores[scores.size() - 3];
  const bool is_empty = numel(scores) == 0 || q.size(-1) == 0 || v.size(-1) == 0;
  const auto composed = [&] {
    return matmul(attention_weights(q, k, given), repeat_heads(v.to(widened(dtype)), heads)).to(dtype);
  };
  if (is_empty || std::max(q.size(-1), v.size(-1)) > Attention::largest_size ||
      autograd::is_recorded({given.attn_mask}))
    return composed();
  return decomposed_in_traces(composed, [&] { return fused_attention(operands, given, scores); });
}

}  // namespace frit
