// Qwen2 is Llama with biases for the queries, keys and values. Qwen3 normalizes each query and key instead.
#include <algorithm>

#include "llm/models/decoders/layout.hpp"

namespace frit::models {
namespace {

std::optional<std::int64_t> window_of(const Config& config) {
  return config.flag("use_sliding_window") ? size_or_none(config, "sliding_window", 4096) : std::nullopt;
}

DecoderLayout dense_layout(const Config& config, std::optional<std::int64_t> head_size) {
  DecoderLayout layout = llama_like(
      config, {.vocabulary = 151936, .inner = 22016, .key_heads = 32, .head_size = head_size, .context = 32768});
  const std::int64_t first = config.integer("max_window_layers", 28, 0);
  set_windows(layout, config, window_of(config), [&](std::int64_t layer) { return layer >= first; });
  return layout;
}

DecoderLayout qwen2_layout(const Config& config) {
  DecoderLayout layout = dense_layout(config, {});
  layout.biases.query_key_value = true;
  return layout;
}

DecoderLayout as_qwen3(DecoderLayout layout, const Config& config) {
  layout.biases.query_key_value = layout.biases.attention_output = config.flag("attention_bias");
  layout.norms_heads = true;
  return layout;
}

DecoderLayout qwen3_layout(const Config& config) { return as_qwen3(dense_layout(config, 128), config); }

DecoderLayout qwen3_moe_layout(const Config& config) {
  DecoderLayout layout = llama_like(
      config, {.vocabulary = 151936, .width = 2048, .inner = 6144, .layers = 24, .key_heads = 4, .context = 32768});
  layout.experts = experts_at(config, 128, 8, config.integer("moe_intermediate_size", 768, 1, largest_size));
  layout.experts.normalizes = config.flag("norm_topk_prob");
  const std::vector<std::int64_t> dense = config.integers("mlp_only_layers", {}, 0);
  const std::int64_t step = config.integer("decoder_sparse_step", 1);
  for (std::int64_t i = 0; i < std::ssize(layout.layers); ++i) {
    layout.layers[i].window = window_of(config);
    layout.layers[i].has_experts = (i + 1) % step == 0 && std::ranges::count(dense, i) == 0;
  }
  return as_qwen3(std::move(layout), config);
}

}  // namespace

const Family qwen2 = decoder_family("Qwen2", "qwen2", qwen2_layout);
const Family qwen3 = decoder_family("Qwen3", "qwen3", qwen3_layout);
const Family qwen3_moe = decoder_family("Qwen3Moe", "qwen3_moe", qwen3_moe_layout);

}  // namespace frit::models
