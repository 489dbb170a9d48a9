#pragma once

#include <array>
#include <optional>

#include "llm/models/architectures.hpp"
#include "llm/models/decoders/rotary.hpp"

// All decoders are one pre-norm transformer. A family says how it differs in a `DecoderLayout`.
namespace frit::models {

// The names of the members. A family without one of them gives it no name.
struct DecoderNames {
  std::string_view embedding = "embed_tokens", positions = {}, stack = "layers", final_norm = "norm";
  std::string_view before_attention = "input_layernorm", attention = "self_attn", after_attention = {};
  std::string_view before_mlp = "post_attention_layernorm", after_mlp = {};
  std::vector<std::string_view> query_key_value = {"q_proj", "k_proj", "v_proj"};  // Or one for all three.
  std::string_view attention_output = "o_proj";
  std::vector<std::string_view> up = {"gate_proj", "up_proj"};  // Or one.
  std::string_view down = "down_proj";
};

enum class Norm : std::uint8_t {
  Layer,
  Rms,
  Gemma,  // An RMS norm that multiplies by 1 + weight, in float32.
};

// What differs between the layers of one model.
struct LayerLayout {
  std::optional<std::int64_t> window = {};
  std::size_t rotary = 0;  // Which of the model's.
  double score_scale = 1;
  bool has_experts = false;
};

struct ExpertsLayout {
  std::int64_t count = 0, chosen = 0, inner = 0;
  bool normalizes = true;  // The weights of a token's experts add up to 1.
  double jitter = 0;
  bool are_quantized = false;
};

struct DecoderLayout {
  std::int64_t vocabulary = 0, context = 0, width = 0, inner = 0, heads = 0, key_heads = 0, head_size = 0;
  std::vector<LayerLayout> layers = {};
  std::vector<Rotary> rotaries = {};
  std::optional<std::int64_t> padding_id = {};
  Norm norm = Norm::Rms;
  double norm_eps = 0;
  Activation activation = nullptr;
  bool is_gated = true;
  bool norms_heads = false;
  bool scales_embedding = false;  // By the square root of the width.
  bool ties_head = false;         // Unless the weights have a head that differs from the embedding.
  bool stores_transposed = false;
  bool has_image_encoder = false;  // In its files. It is left out.
  struct Biases {
    bool query_key_value = false, attention_output = false, mlp = false;
  } biases = {};
  struct Dropouts {
    double embedding = 0, weights = 0, residual = 0;
  } dropouts = {};
  std::optional<double> score_cap = {}, logit_cap = {};
  ExpertsLayout experts = {};
  std::string_view base = {};  // The family's.
  DecoderNames names = {};
};

// transformers' defaults for the settings that Llama shares with the families after it.
struct LlamaDefaults {
  std::int64_t vocabulary = 32000, width = 4096, inner = 11008, layers = 32, heads = 32;
  std::optional<std::int64_t> key_heads = {}, head_size = {}, padding_id = {};
  std::int64_t context = 2048;
  double norm_eps = 1e-6;
  double rope_theta = 10000;  // 0 if the family reads its rotary embeddings itself.
  bool ties_head = false;
};

inline constexpr std::int64_t largest_size = 1 << 24;
inline constexpr std::int64_t most_layers = 1024;
// `load` sets this in the config, so that `build` makes the same members.
inline constexpr const char* quantized_experts = "frit_quantized_experts";
inline constexpr std::array<std::string_view, 2> decoder_tasks{base_task, "ForCausalLM"};

DecoderLayout llama_like(const Config& config, const LlamaDefaults& defaults);

// A setting for which null means none, and not the default.
std::optional<std::int64_t> size_or_none(const Config& config, const char* name, std::optional<std::int64_t> otherwise);
std::optional<double> number_or_none(const Config& config, const char* name, std::optional<double> otherwise);

// Gives the window to the layers that `layer_types` names, or without that to those for whose number `slides` holds.
void set_windows(DecoderLayout& layout, const Config& config, std::optional<std::int64_t> window,
                 const std::function<bool(std::int64_t)>& slides);

// Reads the settings that Mixtral and Qwen3-MoE share.
ExpertsLayout experts_at(const Config& config, std::int64_t count, std::int64_t chosen, std::int64_t inner);

// Raises for whatever would make the model compute something else than transformers does.
DecoderLayout read_layout(const Config& config, const Family& family);

// Every decoder's `Family::build`.
std::unique_ptr<Model> build_decoder(const Config& config, const Family& family, std::string_view task);

// `tasks` are those of the base model and of the one that predicts the next token.
constexpr Family decoder_family(std::string_view name, std::string_view model_type,
                                DecoderLayout (*layout_of)(const Config&), std::string_view base = "model",
                                std::span<const std::string_view> tasks = decoder_tasks) {
  return {.name = name,
          .model_type = model_type,
          .base = base,
          .tasks = tasks,
          .build = build_decoder,
          .decoder_layout = layout_of};
}

}  // namespace frit::models
