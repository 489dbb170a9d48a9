#include "llm/models/decoders/layout.hpp"

namespace frit::models {
namespace {

DecoderLayout llama_layout(const Config& config) {
  DecoderLayout layout = llama_like(config, {});
  const bool has_biases = config.flag("attention_bias");
  layout.biases = {has_biases, has_biases, config.flag("mlp_bias")};
  if (config.integer("sliding_window", layout.context) < layout.context) config.refuse("sliding_window");
  return layout;
}

}  // namespace

const Family llama = decoder_family("Llama", "llama", llama_layout);

}  // namespace frit::models
