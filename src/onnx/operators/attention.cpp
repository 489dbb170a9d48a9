#include <cmath>

#include "onnx/operators/common.hpp"

namespace frit::onnx::importer {
namespace {

// [batch, length, heads * size] as [batch, heads, length, size].
Tensor split_heads(const Tensor& x, std::int64_t heads) {
  if (x.ndim() == 4) return x;
  return transpose(reshape(x, {x.size(0), x.size(1), heads, x.size(2) / positive("the number of heads", heads)}), 1, 2);
}

Tensor join_heads(const Tensor& x) { return flatten(transpose(x, 1, 2), 2); }

// Gives each of `heads` the head of `x` that its run shares.
Tensor shared_heads(const Tensor& x, std::int64_t heads) {
  if (x.size(1) == 0 || heads % x.size(1) != 0)
    fail<ShapeError>(heads, " heads cannot share those of shape ", x.shape());
  return repeated(x, 1, heads / x.size(1));
}

double scale_for(const NodeContext& c, const Tensor& queries) {
  return c.real("scale", 1 / std::sqrt(static_cast<double>(queries.size(-1))));
}

Tensor scores_of(const NodeContext& c, const Tensor& queries, const Tensor& keys) {
  return matmul(wide(queries), transpose(wide(shared_heads(keys, queries.size(1))))) * scale_for(c, queries);
}

// What positions allow: causality, windows and the padding of a cache. Undefined if they allow everything.
Tensor allowed_by_position(const NodeContext& c, std::int64_t queries, std::int64_t keys) {
  const std::int64_t left = c.integer("left_window_size", -1);
  const std::int64_t right = c.flag("is_causal") ? 0 : c.integer("right_window_size", -1);
  if (left < 0 && right < 0 && !c.has(6)) return {};
  const Tensor lengths = c.has(6) ? along(c[6], 0, 4) : Tensor();
  Tensor ahead = arange(keys) - expand_dims(arange(queries), 1);
  if (c.has(4)) ahead = ahead - c.shape(4)[2];
  if (!c.has(4) && c.has(6)) ahead = ahead - (lengths - queries);
  Tensor allowed = c.has(6) ? arange(keys) < lengths : ones({}, {bool_});
  if (left >= 0) allowed = allowed & (ahead >= -left);
  return right >= 0 ? allowed & (ahead <= right) : allowed;
}

// To be added to the scores.
Tensor bias_of(const NodeContext& c, std::int64_t queries, std::int64_t keys, DType dtype) {
  Tensor bias;
  if (c.has(3)) {
    bias = c.ranked(3, 1, 4);
    bias = bias.dtype() == bool_ ? where(bias, zeros({}, {dtype}), -infinity) : bias.to(dtype);
    std::vector<PadWidth> missing(bias.ndim());
    missing.back().after = std::max<std::int64_t>(keys - bias.size(-1), 0);
    bias = crop_or_pad(bias, missing, {.value = -infinity});
  }
  const Tensor allowed = allowed_by_position(c, queries, keys);
  return allowed.defined() ? where(allowed, bias.defined() ? bias : zeros({}, {dtype}), -infinity) : bias;
}

Value run_attention(NodeContext& c) {
  const std::int64_t rank = c.rank(0);
  const Tensor queries = split_heads(c.ranked(0, 3, 4), c.integer("q_num_heads"));
  Tensor keys = split_heads(c.ranked(1, rank), c.integer("kv_num_heads"));
  Tensor values = split_heads(c.ranked(2, rank), c.integer("kv_num_heads"));
  if (c.has(4)) keys = concat({c.ranked(4, 4), keys}, 2);
  if (c.has(5)) values = concat({c.ranked(5, 4), values}, 2);
  c.set(1, keys);
  c.set(2, values);
  const DType dtype = queries.dtype();
  const auto finished = [&](const Tensor& result) { return rank == 3 ? join_heads(result) : result; };
  const double cap = c.real("softcap");
  if (!c.wants(3)) {
    AttentionOptions options{.scale = scale_for(c, queries), .enable_gqa = true};
    if (cap > 0) options.softcap = cap;
    options.is_causal = c.flag("is_causal") && c.count() == 3 && c.integer("left_window_size", -1) < 0;
    if (!options.is_causal) options.attn_mask = bias_of(c, queries.size(2), keys.size(2), dtype);
    return finished(scaled_dot_product_attention(queries, keys, values.to(dtype), options));
  }
  const Tensor raw = scores_of(c, queries, keys);
  const Tensor capped = cap > 0 ? tanh(raw / cap) * cap : raw;
  const Tensor bias = bias_of(c, queries.size(2), keys.size(2), raw.dtype());
  const Tensor scores = bias.defined() ? capped + bias : capped;
  const Tensor is_blind = all(scores == -infinity, -1, {true});
  const Tensor weights = where(is_blind, 0, softmax(where(is_blind, 0, scores)));
  const std::int64_t shown = c.integer("qk_matmul_output_mode");
  c.set(3, (shown == 0 ? raw : shown == 1 ? capped : shown == 2 ? scores : weights).to(dtype));
  return finished(matmul(weights, shared_heads(values, queries.size(1)).to(weights.dtype())).to(dtype));
}

Value run_flex_attention(NodeContext& c) {
  const Tensor queries = c.ranked(0, 4);
  const auto modified = [&](Key graph, const Tensor& x) {
    if (!c.has_attribute(graph)) return x;
    const Values results = c.run(c.body(graph), {x});
    if (results.size() != 1 || results[0].shape() != x.shape())
      fail<ShapeError>(graph.name, " must keep the shape ", x.shape());
    return results[0].on(x.device());
  };
  const Tensor raw = scores_of(c, queries, c.ranked(1, 4));
  const Tensor scores = modified("score_mod", raw.to(c.element("softmax_precision", element_of(raw.dtype())).dtype));
  const Tensor weights = wide(modified("prob_mod", softmax(scores)));
  return matmul(weights, shared_heads(c.ranked(2, 4), queries.size(1)).to(weights.dtype())).to(queries.dtype());
}

Value run_rotary(NodeContext& c) {
  const Tensor x = wide(split_heads(c.ranked(0, 3, 4), c.integer("num_heads")));
  const std::int64_t turned = c.integer("rotary_embedding_dim") > 0 ? c.integer("rotary_embedding_dim") : x.size(3);
  const auto table = [&](std::size_t input) {
    const Tensor rows = c.has(3) ? take(c.ranked(input, 2), c.ranked(3, 2)) : c.ranked(input, 3);
    return expand_dims(wide(sliced(rows, -1, Slice{0, turned / 2})), 1);
  };
  const Tensor cosines = table(1);
  const Tensor sines = table(2);
  if (turned > x.size(3) || 2 * cosines.size(-1) != turned || sines.shape() != cosines.shape())
    fail<ShapeError>("caches of shapes ", c.shape(1), " and ", c.shape(2), " cannot turn ", turned, " of ", x.size(3),
                     " elements");
  const Tensor result = detail::Rotation(cosines, sines, c.flag("interleaved"))(x);
  return (c.rank(0) == 3 ? join_heads(result) : result).to(c.value(0).dtype());
}

Value run_linear_attention(NodeContext& c) {
  const std::string_view rule = c.word("update_rule", "gated_delta");
  const std::int64_t key_heads = c.integer("kv_num_heads");
  const std::int64_t heads = c.integer("v_num_heads") > 0 ? c.integer("v_num_heads") : key_heads;
  const auto split = [&](std::size_t input, std::int64_t count) {
    return split_heads(c.ranked(input, 3), count).to(float32);
  };
  const std::int64_t output_heads = std::max(c.integer("q_num_heads"), heads);
  const Tensor queries = shared_heads(split(0, c.integer("q_num_heads")), output_heads);
  const Tensor keys = shared_heads(split(1, key_heads), heads);
  const Tensor values = split(2, heads);
  const Tensor decays = rule.starts_with("gated") ? exp(split(4, heads)) : Tensor();
  const Tensor rates = rule.ends_with("delta") ? split(5, c.ranked(5, 3).size(2)) : Tensor();
  const DType state_dtype = c.value(c.has(3) ? 3 : 0).dtype();
  Tensor state = c.has(3) ? c.ranked(3, 4).to(float32) : zeros({keys.size(0), heads, keys.size(3), values.size(3)});
  Tensors outputs{zeros({queries.size(0), output_heads, 0, values.size(3)})};
  Tensors states{zeros(joined({state.size(0), 0}, part_of(state.shape(), 1)))};
  for (std::int64_t time = 0; time < queries.size(2); ++time) {
    const auto row = [&](const Tensor& x) { return sliced(x, 2, Slice{time, time + 1}); };
    if (decays.defined()) state = state * transpose(row(decays));
    const Tensor update = rates.defined() ? row(rates) * (row(values) - matmul(row(keys), state)) : row(values);
    state = state + transpose(row(keys)) * update;
    outputs.push_back(matmul(row(queries), shared_heads(state, output_heads)));
    if (c.wants(2)) states.push_back(expand_dims(state, 1));
  }
  c.set(1, state.to(state_dtype));
  if (c.wants(2)) c.set(2, concat(states, 1).to(state_dtype));
  const double scale = c.real("scale") != 0 ? c.real("scale") : 1 / std::sqrt(static_cast<double>(keys.size(3)));
  return join_heads(concat(outputs, 2) * scale).to(c.value(0).dtype());
}

constexpr Operator table[]{
    {"Attention", run_attention, 3, 7,
     "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode right_window_size scale softcap "
     "softmax_precision"},
    {"LinearAttention", run_linear_attention, 3, 6,
     "chunk_size kv_num_heads! q_num_heads! scale update_rule=linear|gated|delta|gated_delta v_num_heads"},
    {"RotaryEmbedding", run_rotary, 3, 4, "interleaved num_heads rotary_embedding_dim"},
    {"ai.onnx.preview.FlexAttention", run_flex_attention, 3, 3, "prob_mod scale score_mod softmax_precision", 0, 0, 1},
};

}  // namespace

Operators attention_operators() { return table; }

}  // namespace frit::onnx::importer
