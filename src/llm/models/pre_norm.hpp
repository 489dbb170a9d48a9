#pragma once

#include "frit/nn/layers.hpp"
#include "llm/models/architectures.hpp"

// The transformer layer of ViT, DINOv2, CLIP, T5 and Whisper, which normalizes the input of each of its branches.
namespace frit::models {

struct AttentionNames {
  std::string_view norm, query, key, value, output;
};

struct FeedForwardNames {
  std::string_view norm, up, down;
  std::string_view gate = {};  // Only a gated one has it.
};

struct PreNormLayout {
  std::int64_t width, heads, head_size, feed_forward;
  double norm_eps;
  Activation activation;
  AttentionNames attention;
  AttentionNames cross_attention = {};  // Only a decoder has it.
  FeedForwardNames mlp;
  bool is_causal = false;
  bool scales_scores = true;
  bool has_rms_norms = false;
  bool has_query_bias = true;  // And one for the values.
  bool has_key_bias = true;
  bool has_other_biases = true;
  bool has_layer_scale = false;
  double dropout = 0, attention_dropout = 0, activation_dropout = 0;
  double drop_path = 0;  // The probability that training leaves a branch out for an example.
};

// What a decoder keeps between the steps of a generation. All rows are at the same position, and no shape changes, so
// one plan serves all steps after the first.
struct DecoderCache {
  struct Attended {
    Tensor keys;    // [rows, heads, length, size].
    Tensor values;  // [rows, heads, size, length], so that both sums of a step run along memory.
  };
  struct Layer {
    Attended own, encoded;
  };

  std::int64_t capacity;
  std::int64_t position = 0;
  std::vector<Layer> layers = {};
};

// The masks that its blocks take are those of `scaled_dot_product_attention`.
Stack pre_norm_layers(const PreNormLayout& layout, std::int64_t count);

// Runs such layers. With a cache, `x` is one token of each row, and a mask has the cache's capacity.
Tensor run_layers(Stack& layers, const Tensor& x, const Inputs& inputs, DecoderCache* cache);

// Turns a mask [batch, length] of ones and zeros, if it is defined, into one for those blocks.
Tensor key_mask(const Tensor& attention_mask);

// Raises unless `ids` are [batch, length], and `mask` is undefined or of that shape. Their names start with `prefix`.
void check_tokens(const Model& model, const Tensor& ids, const Tensor& mask, std::string_view prefix = "");

inline constexpr std::int64_t most_pre_norm_layers = 1024;

}  // namespace frit::models
