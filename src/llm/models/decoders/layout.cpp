#include "llm/models/decoders/layout.hpp"

#include <algorithm>
#include <cmath>

namespace frit::models {
namespace {

// transformers' cache obeys these settings even in the families whose layers do not.
void check_windows(const Config& config, const DecoderLayout& layout) {
  const std::vector<std::string> types = config.strings("layer_types");
  if (!types.empty() && !std::ranges::equal(types, layout.layers, [](const auto& type, const LayerLayout& layer) {
        return type == (layer.window ? "sliding_attention" : "full_attention");
      })) {
    config.refuse("layer_types", "that does not fit the model's layers and their sliding window");
  }
  if (config.integer("attention_chunk_size", layout.context) < layout.context) config.refuse("attention_chunk_size");
}

}  // namespace

DecoderLayout llama_like(const Config& config, const LlamaDefaults& defaults) {
  const auto size = [&](const char* name, std::int64_t otherwise) {
    return config.integer(name, otherwise, 1, largest_size);
  };
  DecoderLayout layout{.vocabulary = size("vocab_size", defaults.vocabulary),
                       .context = size("max_position_embeddings", defaults.context),
                       .width = size("hidden_size", defaults.width),
                       .inner = size("intermediate_size", defaults.inner),
                       .heads = size("num_attention_heads", defaults.heads),
                       .norm_eps = config.fraction("rms_norm_eps", defaults.norm_eps),
                       .activation = activation_at(config, "hidden_act", "silu"),
                       .ties_head = config.flag("tie_word_embeddings", defaults.ties_head),
                       .dropouts = {.weights = config.fraction("attention_dropout", 0)}};
  layout.key_heads = size_or_none(config, "num_key_value_heads", defaults.key_heads).value_or(layout.heads);
  if (layout.heads % layout.key_heads != 0) config.refuse("num_key_value_heads", "it must divide num_attention_heads");
  constexpr std::int64_t largest_head = 4096;
  layout.head_size =
      config.integer("head_dim", defaults.head_size.value_or(layout.width / layout.heads), 1, largest_head);
  layout.layers.assign(config.integer("num_hidden_layers", defaults.layers, 1, most_layers),
                       {.score_scale = 1 / std::sqrt(layout.head_size)});
  layout.padding_id = config.contains("pad_token_id") ? std::nullopt : defaults.padding_id;
  if (config.has("pad_token_id")) layout.padding_id = config.integer("pad_token_id", 0, -layout.vocabulary);
  if (layout.padding_id >= layout.vocabulary) layout.padding_id.reset();
  if (defaults.rope_theta > 0)
    layout.rotaries = {
        read_rotary(config, rope_section(config), {layout.head_size, layout.context, defaults.rope_theta})};
  return layout;
}

std::optional<std::int64_t> size_or_none(const Config& config, const char* name,
                                         std::optional<std::int64_t> otherwise) {
  if (config.has(name)) return config.integer(name, 0, 1, largest_size);
  return config.contains(name) ? std::nullopt : otherwise;
}

std::optional<double> number_or_none(const Config& config, const char* name, std::optional<double> otherwise) {
  if (config.has(name)) return config.positive(name, 0);
  return config.contains(name) ? std::nullopt : otherwise;
}

void set_windows(DecoderLayout& layout, const Config& config, std::optional<std::int64_t> window,
                 const std::function<bool(std::int64_t)>& slides) {
  const std::vector<std::string> types = config.strings("layer_types");
  for (std::int64_t i = 0; i < std::ssize(layout.layers); ++i) {
    if (i < std::ssize(types) ? types[i] == "sliding_attention" : slides(i)) layout.layers[i].window = window;
  }
}

ExpertsLayout experts_at(const Config& config, std::int64_t count, std::int64_t chosen, std::int64_t inner) {
  constexpr std::int64_t most_experts = 4096;
  count = config.integer("num_local_experts", config.integer("num_experts", count, 1, most_experts), 1, most_experts);
  return {.count = count,
          .chosen = config.integer("num_experts_per_tok", chosen, 1, count),
          .inner = inner,
          .are_quantized = config.flag(quantized_experts)};
}

DecoderLayout read_layout(const Config& config, const Family& family) {
  if (config.has("quantization_config")) {
    config.refuse("quantization_config",
                  "another library has quantized this model; take the original, and run `frit quantize` on it");
  }
  for (const char* name : {"per_layer_config", "transformers_weights", "configuration_files", "pruned_heads",
                           "add_cross_attention", "use_bidirectional_attention"})
    config.refuse_if_set(name);
  if (!config.flag("is_causal", true)) config.refuse("is_causal");
  DecoderLayout layout = family.decoder_layout(config);
  layout.base = family.base;
  check_windows(config, layout);
  return layout;
}

}  // namespace frit::models
