// Mistral is Llama with a sliding window, and Mixtral has experts in place of each MLP.
#include "llm/models/decoders/layout.hpp"

namespace frit::models {
namespace {

DecoderLayout mistral_layout(const Config& config) {
  DecoderLayout layout = llama_like(config, {.inner = 14336, .key_heads = 8, .context = 131072});
  for (LayerLayout& layer : layout.layers) layer.window = size_or_none(config, "sliding_window", 4096);
  return layout;
}

DecoderLayout mixtral_layout(const Config& config) {
  DecoderLayout layout =
      llama_like(config, {.inner = 14336, .key_heads = 8, .context = 131072, .norm_eps = 1e-5, .rope_theta = 1e6});
  layout.experts = experts_at(config, 8, 2, layout.inner);
  layout.experts.jitter = config.fraction("router_jitter_noise", 0);
  for (LayerLayout& layer : layout.layers) {
    layer.window = size_or_none(config, "sliding_window", {});
    layer.has_experts = true;
  }
  return layout;
}

}  // namespace

const Family mistral = decoder_family("Mistral", "mistral", mistral_layout);
const Family mixtral = decoder_family("Mixtral", "mixtral", mixtral_layout);

}  // namespace frit::models
