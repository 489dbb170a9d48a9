// Gemma has norms on both sides of attention and of the MLP, and a sliding window in most layers. Gemma 2 caps its
// scores. Gemma 3 normalizes each query and key instead, and its sliding layers have a rotary embedding of their own.
#include <cmath>

#include "llm/models/decoders/layout.hpp"

namespace frit::models {
namespace {

constexpr std::array<std::string_view, 2> gemma3_tasks{"TextModel", "ForCausalLM"};

// The last of every `period` layers sees all tokens.
DecoderLayout gemma_layout(const Config& config, std::int64_t vocabulary, std::int64_t context, double rope_theta,
                           std::int64_t period) {
  DecoderLayout layout = llama_like(config, {.vocabulary = vocabulary,
                                             .width = 2304,
                                             .inner = 9216,
                                             .layers = 26,
                                             .heads = 8,
                                             .key_heads = 4,
                                             .head_size = 256,
                                             .padding_id = 0,
                                             .context = context,
                                             .rope_theta = rope_theta,
                                             .ties_head = true});
  layout.norm = Norm::Gemma;
  layout.activation = activation_at(config, "hidden_activation", "gelu_pytorch_tanh");
  layout.scales_embedding = true;
  layout.biases.query_key_value = layout.biases.attention_output = config.flag("attention_bias");
  layout.names.after_attention = "post_attention_layernorm";
  layout.names.before_mlp = "pre_feedforward_layernorm";
  layout.names.after_mlp = "post_feedforward_layernorm";
  for (LayerLayout& layer : layout.layers)
    layer.score_scale = 1 / std::sqrt(config.positive("query_pre_attn_scalar", 256));
  set_windows(layout, config, config.integer("sliding_window", 4096),
              [&](std::int64_t layer) { return (layer + 1) % period != 0; });
  return layout;
}

DecoderLayout gemma2_layout(const Config& config) {
  DecoderLayout layout = gemma_layout(config, 256000, 8192, 10000, 2);
  layout.score_cap = number_or_none(config, "attn_logit_softcapping", 50);
  layout.logit_cap = number_or_none(config, "final_logit_softcapping", 30);
  return layout;
}

DecoderLayout gemma3_layout(const Config& whole) {
  const Config config = whole.has("text_config") ? whole.part("text_config") : whole;
  config.refuse_if_set("use_bidirectional_attention");
  config.refuse_if_set("attn_logit_softcapping");
  DecoderLayout layout = gemma_layout(config, 262208, 131072, 0, config.integer("sliding_window_pattern", 6));
  layout.logit_cap = number_or_none(config, "final_logit_softcapping", {});
  layout.norms_heads = true;
  layout.has_image_encoder = whole.has("text_config");
  const Config sections = config.part("rope_parameters");
  sections.refuse_if_set("rope_type");
  const Config full = sections.part("full_attention").overlaid(config.part("rope_scaling"));
  layout.rotaries = {read_rotary(config, full, {layout.head_size, layout.context, 1e6}),
                     read_rotary(config, sections.part("sliding_attention"),
                                 {layout.head_size, layout.context, 10000, "rope_local_base_freq"})};
  for (LayerLayout& layer : layout.layers) layer.rotary = layer.window ? 1 : 0;
  return layout;
}

}  // namespace

const Family gemma2 = decoder_family("Gemma2", "gemma2", gemma2_layout);
const Family gemma3 = decoder_family("Gemma3", "gemma3_text", gemma3_layout, "model", gemma3_tasks);
const Family gemma3_with_images = decoder_family("Gemma3", "gemma3", gemma3_layout, "model", gemma3_tasks);

}  // namespace frit::models
