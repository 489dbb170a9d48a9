#include "llm/network/network_config.hpp"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numbers>
#include <optional>

#include "core/control_characters.hpp"
#include "core/text.hpp"
#include "llm/folder.hpp"

namespace frit::llm {
namespace {

using nlohmann::json;

// One object of config.json. A null counts as missing.
class Settings {
 public:
  Settings(const json& object, const std::filesystem::path& file) : object_(object), file_(file) {
    if (!object.is_object()) refuse("it, or one of its sections, is not a JSON object");
  }

  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    fail<FileError>(file_.string(), ": ", parts...);
  }

  [[nodiscard]] bool has(const char* key) const { return object_.contains(key) && !object_[key].is_null(); }
  [[nodiscard]] const json& at(const char* key) const { return object_[key]; }
  [[nodiscard]] bool has_items(const char* key) const { return has(key) && !object_[key].empty(); }
  [[nodiscard]] Settings within(const json& section) const { return {section, file_}; }

  [[nodiscard]] std::int64_t size(const char* key, std::optional<std::int64_t> fallback = {}) const {
    constexpr std::int64_t largest = 1 << 24;
    if (!has(key) && fallback) return *fallback;
    if (!has(key) || !object_[key].is_number_integer() || object_[key] < 1 || object_[key] > largest)
      refuse(key, " must be a whole number from 1 to ", largest);
    return object_[key];
  }

  [[nodiscard]] double number(const char* key, std::optional<double> fallback = {}) const {
    if (!has(key) && fallback) return *fallback;
    if (!has(key) || !object_[key].is_number() || object_[key] <= 0) refuse(key, " must be a number above 0");
    return object_[key];
  }

  [[nodiscard]] bool flag(const char* key, bool fallback) const {
    if (has(key) && !object_[key].is_boolean()) refuse(key, " must be true or false");
    return has(key) ? object_[key].get<bool>() : fallback;
  }

  // Ready to be shown.
  [[nodiscard]] std::string word(const char* key, const std::string& fallback) const {
    if (has(key) && !object_[key].is_string()) refuse(key, " must be a string");
    return has(key) ? without_controls(object_[key].get<std::string>().substr(0, 80)) : fallback;
  }

 private:
  const json& object_;
  const std::filesystem::path& file_;
};

NetworkConfig::Activation activation_of(const Settings& settings, const char* key, const std::string& fallback) {
  using enum NetworkConfig::Activation;
  const std::string name = settings.word(key, fallback);
  if (name == "gelu") return Gelu;
  if (name == "gelu_new" || name == "gelu_pytorch_tanh" || name == "gelu_fast") return TanhGelu;
  if (name == "relu") return Relu;
  if (name != "silu" && name != "swish") settings.refuse("the activation '", name, "' is not supported");
  return Silu;
}

// Llama 3's RoPE scaling divides the low frequencies by `factor`, keeps the high ones, and blends those between.
float llama3_frequency(const Settings& rope, float frequency, std::int64_t first_context) {
  const double low = rope.number("low_freq_factor");
  const double high = rope.number("high_freq_factor");
  if (high <= low) rope.refuse("high_freq_factor must be above low_freq_factor");
  const double turns = static_cast<double>(first_context) * frequency / (2 * std::numbers::pi);
  const double kept = std::clamp((turns - low) / (high - low), 0.0, 1.0);
  return static_cast<float>(frequency * (kept + (1 - kept) / rope.number("factor")));
}

std::vector<float> frequencies_of(const Settings& settings, const NetworkConfig& config) {
  const char* section = settings.has_items("rope_scaling") ? "rope_scaling" : "rope_parameters";
  const json none = json::object();
  const Settings rope = settings.within(settings.has(section) ? settings.at(section) : none);
  if (rope.has("full_attention")) settings.refuse(section, " for each type of layer is not supported");
  const std::string kind = rope.word("rope_type", rope.word("type", "default"));
  if (kind != "default" && kind != "linear" && kind != "llama3")
    settings.refuse("the rotary scaling '", kind, "' is not supported; default, linear and llama3 are");
  if (rope.number("partial_rotary_factor", settings.number("partial_rotary_factor", 1)) != 1)
    settings.refuse("partial_rotary_factor is not supported");
  const double base = rope.number("rope_theta", settings.number("rope_theta", 10000));
  std::vector<float> frequencies;
  for (std::int64_t i = 0; i < config.head_size; i += 2) {
    // In float32, as the models were trained.
    const float frequency =
        1 / std::pow(static_cast<float>(base), static_cast<float>(i) / static_cast<float>(config.head_size));
    if (kind == "llama3") {
      const char* key = "original_max_position_embeddings";
      frequencies.push_back(llama3_frequency(rope, frequency, settings.size(key, rope.size(key, config.context))));
    } else {
      frequencies.push_back(kind == "linear" ? frequency / static_cast<float>(rope.number("factor")) : frequency);
    }
  }
  return frequencies;
}

// Where a size has two names, transformers takes the one that it shares with other models.
NetworkConfig gpt2_config(const Settings& settings) {
  NetworkConfig config{.family = NetworkConfig::Family::Gpt2,
                       .activation = activation_of(settings, "activation_function", "gelu_new"),
                       .vocabulary = settings.size("vocab_size", 50257),
                       .context = settings.size("max_position_embeddings", settings.size("n_positions", 1024)),
                       .layers = settings.size("num_hidden_layers", settings.size("n_layer", 12)),
                       .width = settings.size("hidden_size", settings.size("n_embd", 768)),
                       .heads = settings.size("num_attention_heads", settings.size("n_head", 12)),
                       .norm_epsilon = settings.number("layer_norm_epsilon", 1e-5),
                       .scales_by_layer = settings.flag("scale_attn_by_inverse_layer_idx", false),
                       .ties_head = settings.flag("tie_word_embeddings", true),
                       .biases = {true, true, true}};
  if (settings.flag("add_cross_attention", false)) settings.refuse("add_cross_attention is not supported");
  if (config.width % config.heads != 0) settings.refuse("n_head does not divide n_embd");
  config.inner = settings.size("n_inner", 4 * config.width);
  config.key_heads = config.heads;
  config.head_size = config.width / config.heads;
  if (settings.flag("scale_attn_weights", true)) config.score_scale = 1 / std::sqrt(config.head_size);
  return config;
}

NetworkConfig llama_config(const Settings& settings, bool is_qwen) {
  NetworkConfig config{.activation = activation_of(settings, "hidden_act", "silu"),
                       .vocabulary = settings.size("vocab_size"),
                       .context = settings.size("max_position_embeddings", is_qwen ? 32768 : 2048),
                       .layers = settings.size("num_hidden_layers"),
                       .width = settings.size("hidden_size"),
                       .inner = settings.size("intermediate_size"),
                       .heads = settings.size("num_attention_heads"),
                       .norm_epsilon = settings.number("rms_norm_eps", 1e-6),
                       .ties_head = settings.flag("tie_word_embeddings", false)};
  config.key_heads = settings.size("num_key_value_heads", config.heads);
  config.head_size = settings.size("head_dim", config.width / config.heads);
  if (config.heads % config.key_heads != 0) settings.refuse("num_key_value_heads does not divide num_attention_heads");
  const bool has_biases = !is_qwen && settings.flag("attention_bias", false);
  config.biases = {is_qwen || has_biases, has_biases, !is_qwen && settings.flag("mlp_bias", false)};
  config.score_scale = 1 / std::sqrt(config.head_size);
  return config;
}

// Every token must see all those before it, and no others.
void check_attention(const Settings& settings, const NetworkConfig& config, bool is_qwen) {
  if (!settings.flag("is_causal", true)) settings.refuse("is_causal must be true");
  if (settings.flag("use_sliding_window", false)) settings.refuse("use_sliding_window is not supported");
  for (const char* key : {"sliding_window", "attention_chunk_size"}) {
    const bool is_off = is_qwen && std::string_view(key) == "sliding_window";
    if (!is_off && settings.size(key, config.context) < config.context) settings.refuse(key, " is not supported");
  }
  if (!settings.has("layer_types")) return;
  for (const json& type : settings.at("layer_types")) {
    if (type != "full_attention") settings.refuse("layer_types other than full_attention are not supported");
  }
}

}  // namespace

NetworkConfig read_network_config(const std::filesystem::path& folder) {
  constexpr std::uintmax_t most_bytes = 1 << 20;
  constexpr std::int64_t largest_head = 256;
  const std::filesystem::path file = folder / "config.json";
  std::error_code error;
  const std::uintmax_t bytes = std::filesystem::file_size(file, error);
  if (error) fail<FileError>(file.string(), ": ", error.message());
  if (bytes > most_bytes) fail<FileError>(file.string(), ": it is larger than 1 MiB");
  const json object = read_json_object(file);
  const Settings settings(object, file);
  const std::string type = settings.word("model_type", "");
  if (type != "gpt2" && type != "llama" && type != "qwen2")
    settings.refuse("the model_type '", type, "' is not supported; gpt2, llama and qwen2 are");
  if (settings.has("quantization_config"))
    settings.refuse("another library has quantized this model; take the original, and run `frit quantize` on it");
  for (const char* key : {"per_layer_config", "transformers_weights", "configuration_files"}) {
    if (settings.has_items(key)) settings.refuse(key, " is not supported");
  }
  if (is_file(folder / "adapter_config.json"))
    settings.refuse("an adapter_config.json lies beside it; merge the adapter into the weights, or move it away");
  NetworkConfig config = type == "gpt2" ? gpt2_config(settings) : llama_config(settings, type == "qwen2");
  check_attention(settings, config, type == "qwen2");
  if (config.head_size == 0 || config.head_size % 4 != 0 || config.head_size > largest_head)
    settings.refuse("heads of size ", config.head_size, " are not supported; multiples of 4 up to ", largest_head,
                    " are");
  if (type != "gpt2") config.frequencies = frequencies_of(settings, config);
  return config;
}

}  // namespace frit::llm
