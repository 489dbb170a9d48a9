// Phi-3 is Llama with its projections stored side by side.
#include "llm/models/decoders/layout.hpp"

namespace frit::models {
namespace {

DecoderLayout phi3_layout(const Config& config) {
  DecoderLayout layout = llama_like(config, {.vocabulary = 32064,
                                             .width = 3072,
                                             .inner = 8192,
                                             .padding_id = 32000,
                                             .context = 4096,
                                             .norm_eps = 1e-5,
                                             .rope_theta = 0});
  layout.rotaries = {
      read_rotary(config, rope_section(config),
                  {.head_size = layout.head_size, .context = layout.context, .theta = 10000, .is_phi = true})};
  layout.dropouts.residual = config.fraction("resid_pdrop", 0);
  layout.names.query_key_value = {"qkv_proj"};
  layout.names.up = {"gate_up_proj"};
  for (LayerLayout& layer : layout.layers) layer.window = size_or_none(config, "sliding_window", {});
  return layout;
}

}  // namespace

const Family phi3 = decoder_family("Phi3", "phi3", phi3_layout);

}  // namespace frit::models
