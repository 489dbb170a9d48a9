#include "frit/nn/transformer.hpp"

#include <cmath>
#include <limits>

#include "autograd/hooks.hpp"
#include "autograd/tape.hpp"
#include "frit/nn/init.hpp"
#include "frit/ops.hpp"
#include "ops/nn/attention.hpp"

namespace frit {
namespace {

constexpr std::string_view name = "MultiheadAttention";

using Triple = std::array<Tensor, 3>;

void check_sequences(const detail::AttentionHeads& layer, const Triple& given) {
  const auto& [query, key, value] = given;
  const std::int64_t rank = query.ndim();
  const std::int64_t batch_axis = layer.batch_first ? 0 : 1;
  const bool fit = (rank == 2 || rank == 3) && key.ndim() == rank && value.ndim() == rank &&
                   key.size(0) == value.size(0) && key.size(-2) == value.size(-2) &&
                   (rank == 2 || query.size(batch_axis) == key.size(batch_axis));
  if (fit) return;
  fail<ShapeError>(name, ": shapes ", query.shape(), ", ", key.shape(), " and ", value.shape(), " are not sequences ",
                   layer.batch_first ? "[batch, length, features]" : "[length, batch, features]",
                   " of one batch, with as many values as keys");
}

// The projected sequences, in the layout that they came in.
Triple project(const detail::AttentionHeads& layer, const Triple& given) {
  const Tensor& packed = layer.in_proj_weight;
  const Tensor& bias = layer.in_proj_bias;
  const std::int64_t size = packed.defined() ? packed.size(0) / 3 : layer.q_proj_weight.size(0);
  const bool at_once =
      packed.defined() && autograd::is_same(given[1], given[0]) && autograd::is_same(given[2], given[0]);
  const Tensor all = at_once ? linear(given[0], packed, bias) : Tensor();
  Triple result{layer.q_proj_weight, layer.k_proj_weight, layer.v_proj_weight};
  for (std::int64_t i = 0; i < 3; ++i) {
    const Slice part{i * size, (i + 1) * size};
    result[i] = at_once
                    ? all[{ellipsis, part}]
                    : linear(given[i], packed.defined() ? packed[part] : result[i], bias.defined() ? bias[part] : bias);
  }
  return result;
}

// An additive mask that broadcasts to `scores`, [batch, heads, queries, keys], or an undefined tensor.
Tensor joint_mask(const nn::AttentionMasks& masks, const Shape& scores, DType dtype) {
  const auto additive = [&](const Tensor& mask) {
    if (mask.dtype() != bool_ && !is_floating(mask.dtype()))
      fail<DTypeError>(name, ": a mask must be bool or floating-point, not ", mask.dtype());
    return mask.dtype() == bool_ ? where(mask, -std::numeric_limits<double>::infinity(), 0.0).to(dtype) : mask;
  };
  Tensor joint;
  if (const Tensor& mask = masks.attn_mask; mask.defined()) {
    const Shape shared{scores[2], scores[3]};
    const Shape by_head{scores[0] * scores[1], scores[2], scores[3]};
    if (mask.shape() != shared && mask.shape() != by_head)
      fail<ShapeError>(name, ": attn_mask has shape ", mask.shape(), ", not ", shared, " or ", by_head);
    joint = additive(mask.ndim() == 2 ? mask : reshape(mask, scores));
  }
  if (const Tensor& mask = masks.key_padding_mask; mask.defined()) {
    const Shape wanted{scores[0], scores[3]};
    if (mask.shape() != wanted && (scores[0] != 1 || mask.shape() != Shape{scores[3]}))
      fail<ShapeError>(name, ": key_padding_mask has shape ", mask.shape(), ", not ", wanted);
    const Tensor padding = additive(reshape(mask, {scores[0], 1, 1, scores[3]}));
    joint = joint.defined() ? joint + padding : padding;
  }
  return joint;
}

// Appends one key and value [1, 1, features] that every query sees.
void append_key(Triple& heads, const Tensor& key, const Tensor& value, AttentionOptions& options) {
  const Shape shape{heads[1].size(0), heads[1].size(1), 1, heads[1].size(3)};
  Tensor& mask = options.attn_mask;
  if (std::exchange(options.is_causal, false)) {
    const TensorOptions here{.device = key.device()};
    const Tensor ahead = expand_dims(arange(heads[0].size(2), here), 1) < arange(heads[1].size(2), here);
    mask = where(ahead, -std::numeric_limits<double>::infinity(), mask.defined() ? mask : zeros({}, here));
  }
  if (mask.defined()) {
    Shape column = mask.shape();
    column.back() = 1;
    mask = concat({mask, zeros(column, {mask.dtype(), mask.device()})}, -1);
  }
  for (const auto& [i, extra] : {std::pair(1, key), std::pair(2, value)})
    heads[i] =
        concat({heads[i], broadcast_to(reshape(extra.to(heads[i].dtype()), {1, shape[1], 1, shape[3]}), shape)}, 2);
}

}  // namespace

namespace nn {

MultiheadAttention::MultiheadAttention(std::int64_t embed_dim, std::int64_t heads,
                                       const MultiheadAttentionOptions& options)
    : num_heads(heads),
      dropout(Dropout(options.dropout).p),
      add_zero_attn(options.add_zero_attn),
      batch_first(options.batch_first),
      out_proj(embed_dim, embed_dim, {options.bias, options.dtype, options.device}) {
  if (embed_dim < 1 || heads < 1 || embed_dim % heads != 0)
    fail<ValueError>(name, ": ", heads, " heads do not divide ", embed_dim, " features");
  const TensorOptions place{options.dtype, options.device};
  const auto projection = [&](std::int64_t rows, std::int64_t columns) {
    const Parameter weight(zeros({rows, columns}, place));
    init::xavier_uniform(weight);
    return weight;
  };
  const std::int64_t key_size = options.kdim.value_or(embed_dim);
  const std::int64_t value_size = options.vdim.value_or(embed_dim);
  if (key_size == embed_dim && value_size == embed_dim) {
    in_proj_weight = projection(3 * embed_dim, embed_dim);
  } else {
    q_proj_weight = projection(embed_dim, embed_dim);
    k_proj_weight = projection(embed_dim, key_size);
    v_proj_weight = projection(embed_dim, value_size);
  }
  if (options.bias) {
    in_proj_bias = Parameter(zeros({3 * embed_dim}, place));
    init::constant(out_proj.bias, 0);
  }
  for (Parameter* extra : {&bias_k, &bias_v}) {
    if (options.add_bias_kv)
      *extra = Parameter(normal({1, 1, embed_dim}, 0, 1 / std::sqrt(static_cast<double>(embed_dim)), place));
  }
}

AttentionResult MultiheadAttention::forward(const Tensor& query, const Tensor& key, const Tensor& value,
                                            const AttentionMasks& masks) {
  const detail::AttentionHeads heads{num_heads,      training() ? dropout : 0,
                                     add_zero_attn,  batch_first,
                                     in_proj_weight, q_proj_weight,
                                     k_proj_weight,  v_proj_weight,
                                     in_proj_bias,   bias_k,
                                     bias_v};
  const AttentionResult result = heads.attend(query, key, value, masks);
  return {out_proj(result.output), result.weights};
}

TransformerEncoderLayer::TransformerEncoderLayer(std::int64_t d_model, std::int64_t nhead,
                                                 const TransformerEncoderLayerOptions& options)
    : activation(options.activation),
      norm_first(options.norm_first),
      self_attn(d_model, nhead,
                {.dropout = options.dropout,
                 .bias = options.bias,
                 .batch_first = options.batch_first,
                 .dtype = options.dtype,
                 .device = options.device}),
      linear1(d_model, options.dim_feedforward, {options.bias, options.dtype, options.device}),
      dropout(options.dropout),
      linear2(options.dim_feedforward, d_model, {options.bias, options.dtype, options.device}),
      norm1(d_model, {options.layer_norm_eps, true, options.bias, options.dtype, options.device}),
      norm2(d_model, {options.layer_norm_eps, true, options.bias, options.dtype, options.device}),
      dropout1(options.dropout),
      dropout2(options.dropout) {
  if (!activation) fail<ValueError>("TransformerEncoderLayer: the activation is an empty function");
}

Tensor TransformerEncoderLayer::forward(const Tensor& src, const AttentionMasks& masks) {
  const auto attend = [&](const Tensor& x) { return dropout1(self_attn(x, x, x, masks).output); };
  const auto feed = [&](const Tensor& x) { return dropout2(linear2(dropout(activation(linear1(x))))); };
  Tensor x = norm_first ? src + attend(norm1(src)) : norm1(src + attend(src));
  return norm_first ? x + feed(norm2(x)) : norm2(x + feed(x));
}

}  // namespace nn

nn::AttentionResult detail::AttentionHeads::attend(const Tensor& query, const Tensor& key, const Tensor& value,
                                                   const nn::AttentionMasks& masks) const {
  check_sequences(*this, {query, key, value});
  const bool batched = query.ndim() == 3;
  const bool length_first = batched && !batch_first;
  Triple heads = project(*this, {query, key, value});
  const Shape result_shape = heads[0].shape();
  for (Tensor& x : heads) {
    const Shape split{batched ? x.size(0) : 1, x.size(-2), count, x.size(-1) / std::max<std::int64_t>(count, 1)};
    x = permute_dims(reshape(x, split), length_first ? Shape{1, 2, 0, 3} : Shape{0, 2, 1, 3});
  }
  const Shape scores{heads[0].size(0), count, heads[0].size(2), heads[1].size(2)};
  AttentionOptions options{
      .attn_mask = joint_mask(masks, scores, heads[0].dtype()), .dropout_p = dropout, .is_causal = masks.is_causal};
  if (bias_k.defined()) append_key(heads, bias_k, bias_v, options);
  if (add_zero_attn) {
    const Tensor nothing = zeros({result_shape.back()}, {.device = query.device()});
    append_key(heads, nothing, nothing, options);
  }
  const auto& [q, k, v] = heads;
  Tensor weights = masks.need_weights ? ops::attention_weights(q, k, options).to(v.dtype()) : Tensor();
  // Weights that are dropped unread are never computed, unless the output has to share their dropout.
  const Tensor mixed =
      masks.need_weights && dropout > 0 ? matmul(weights, v) : scaled_dot_product_attention(q, k, v, options);
  if (masks.need_weights && masks.average_attn_weights) weights = mean(weights, 1);
  if (masks.need_weights && !batched) weights = squeeze(weights, 0);
  return {reshape(permute_dims(mixed, length_first ? Shape{2, 0, 1, 3} : Shape{0, 2, 1, 3}), result_shape), weights};
}

}  // namespace frit
