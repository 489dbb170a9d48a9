#pragma once

#include <functional>

#include "frit/nn/layers.hpp"
#include "frit/nn/normalization.hpp"

// The layers of transformers, with PyTorch's arguments, initialisation and state-dict keys.
namespace frit::nn {

/// Llama's feed-forward block: down_proj(silu(gate_proj(x)) * up_proj(x)).
struct SwiGLU : Module {
  SwiGLU(std::int64_t features, std::int64_t hidden_features, const LinearOptions& options = {.bias = false})
      : gate_proj(features, hidden_features, options),
        up_proj(features, hidden_features, options),
        down_proj(hidden_features, features, options) {}

  Linear gate_proj;
  Linear up_proj;
  Linear down_proj;
  FRIT_MEMBERS(gate_proj, up_proj, down_proj)

  Tensor forward(const Tensor& x) {
    const Tensor gate = gate_proj(x);
    return down_proj(swiglu(gate, up_proj(x)));
  }
};

struct MultiheadAttentionOptions {
  double dropout = 0;
  bool bias = true;
  bool add_bias_kv = false;    ///< Appends a learned key and value.
  bool add_zero_attn = false;  ///< Appends a key and value of zeros.
  std::optional<std::int64_t> kdim = {};
  std::optional<std::int64_t> vdim = {};
  bool batch_first = false;  ///< Sequences are [batch, length, features], not [length, batch, features].
  std::optional<DType> dtype = {};
  std::optional<Device> device = {};
};

/// Unlike in `scaled_dot_product_attention`, a bool mask here is true where a key is hidden. Floats are added.
struct AttentionMasks {
  Tensor key_padding_mask = {};  ///< [batch, keys].
  Tensor attn_mask = {};         ///< [queries, keys] or [batch * heads, queries, keys].
  bool is_causal = false;
  bool need_weights = false;  ///< Also returns the weights, which take memory quadratic in the length.
  bool average_attn_weights = true;
};

struct AttentionResult {
  Tensor output;
  Tensor weights;  ///< [batch, queries, keys], or without averaging [batch, heads, queries, keys].
};

}  // namespace frit::nn

namespace frit::detail {

// `MultiheadAttention` up to its last projection, for layers that keep their parameters elsewhere.
struct FRIT_API AttentionHeads {
  std::int64_t count;
  double dropout;
  bool add_zero_attn, batch_first;
  Tensor in_proj_weight, q_proj_weight, k_proj_weight, v_proj_weight, in_proj_bias, bias_k, bias_v;

  [[nodiscard]] nn::AttentionResult attend(const Tensor& query, const Tensor& key, const Tensor& value,
                                           const nn::AttentionMasks& masks) const;
};

}  // namespace frit::detail

namespace frit::nn {

/// Attention with several heads, between projections of its own.
struct FRIT_API MultiheadAttention : Module {
  MultiheadAttention(std::int64_t embed_dim, std::int64_t heads, const MultiheadAttentionOptions& options = {});

  std::int64_t num_heads;
  double dropout;
  bool add_zero_attn;
  bool batch_first;
  Parameter in_proj_weight;  ///< Or the next three, if keys or values have another size.
  Parameter q_proj_weight;
  Parameter k_proj_weight;
  Parameter v_proj_weight;
  Parameter in_proj_bias;
  Parameter bias_k;
  Parameter bias_v;
  Linear out_proj;
  FRIT_MEMBERS(in_proj_weight, q_proj_weight, k_proj_weight, v_proj_weight, in_proj_bias, bias_k, bias_v, out_proj)

  /// The sequences may lack the batch axis.
  AttentionResult forward(const Tensor& query, const Tensor& key, const Tensor& value,
                          const AttentionMasks& masks = {});
};

struct TransformerEncoderLayerOptions {
  std::int64_t dim_feedforward = 2048;
  double dropout = 0.1;
  std::function<Tensor(const Tensor&)> activation = relu;
  double layer_norm_eps = 1e-5;
  bool batch_first = false;
  bool norm_first = false;  ///< Normalises each branch's input, not the sum after it.
  bool bias = true;
  std::optional<DType> dtype = {};
  std::optional<Device> device = {};
};

/// Self-attention and a feed-forward network, each with a residual connection and a norm.
struct FRIT_API TransformerEncoderLayer : Module {
  TransformerEncoderLayer(std::int64_t d_model, std::int64_t nhead, const TransformerEncoderLayerOptions& options = {});

  std::function<Tensor(const Tensor&)> activation;
  bool norm_first;
  MultiheadAttention self_attn;
  Linear linear1;
  Dropout dropout;
  Linear linear2;
  LayerNorm norm1;
  LayerNorm norm2;
  Dropout dropout1;
  Dropout dropout2;
  FRIT_MEMBERS(self_attn, linear1, dropout, linear2, norm1, norm2, dropout1, dropout2)

  Tensor forward(const Tensor& src, const AttentionMasks& masks = {});
};

}  // namespace frit::nn
