#include <cmath>

#include "llm/models/decoders/layout.hpp"

namespace frit::models {
namespace {

constexpr std::array<std::string_view, 2> tasks{base_task, "LMHeadModel"};

DecoderLayout gpt2_layout(const Config& config) {
  // Where a size has two names, transformers takes the one that it shares with other models.
  const auto size = [&](const char* shared, const char* own, std::int64_t otherwise, std::int64_t most = largest_size) {
    return config.integer(shared, config.integer(own, otherwise, 1, most), 1, most);
  };
  const std::int64_t width = size("hidden_size", "n_embd", 768);
  const std::int64_t heads = size("num_attention_heads", "n_head", 12);
  if (width % heads != 0) config.refuse("n_head", "it must divide n_embd");
  DecoderLayout layout{.vocabulary = config.integer("vocab_size", 50257, 1, largest_size),
                       .context = size("max_position_embeddings", "n_positions", 1024),
                       .width = width,
                       .inner = config.integer("n_inner", 4 * width, 1, 4 * largest_size),
                       .heads = heads,
                       .key_heads = heads,
                       .head_size = width / heads,
                       .norm = Norm::Layer,
                       .norm_eps = config.fraction("layer_norm_epsilon", 1e-5),
                       .activation = activation_at(config, "activation_function", "gelu_new"),
                       .is_gated = false,
                       .ties_head = config.flag("tie_word_embeddings", true),
                       .stores_transposed = true,
                       .biases = {true, true, true},
                       .dropouts = {config.fraction("embd_pdrop", 0.1), config.fraction("attn_pdrop", 0.1),
                                    config.fraction("resid_pdrop", 0.1)},
                       .names = {.embedding = "wte",
                                 .positions = "wpe",
                                 .stack = "h",
                                 .final_norm = "ln_f",
                                 .before_attention = "ln_1",
                                 .attention = "attn",
                                 .before_mlp = "ln_2",
                                 .query_key_value = {"c_attn"},
                                 .attention_output = "c_proj",
                                 .up = {"c_fc"},
                                 .down = "c_proj"}};
  const double scale = config.flag("scale_attn_weights", true) ? 1 / std::sqrt(layout.head_size) : 1;
  const bool scales_by_layer = config.flag("scale_attn_by_inverse_layer_idx");
  for (std::int64_t i = 1; i <= size("num_hidden_layers", "n_layer", 12, most_layers); ++i)
    layout.layers.push_back({.score_scale = scales_by_layer ? scale / static_cast<double>(i) : scale});
  if (config.integer("sliding_window", layout.context) < layout.context) config.refuse("sliding_window");
  return layout;
}

}  // namespace

const Family gpt2 = decoder_family("GPT2", "gpt2", gpt2_layout, "transformer", tasks);

}  // namespace frit::models
