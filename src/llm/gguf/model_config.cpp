// Where a file does not have a setting, the value is the one that llama.cpp assumes.
#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "core/control_characters.hpp"
#include "core/utf8.hpp"
#include "llm/gguf/small_files.hpp"
#include "llm/gguf/tensors.hpp"

namespace frit::llm::gguf {
namespace {

using nlohmann::json;

class Translator {
 public:
  explicit Translator(std::span<File> parts)
      : parts_(parts), file_(parts.front()), architecture_(file_.string("general.architecture").value_or("")) {}

  json translate() && {
    if (const std::string type = file_.string("general.type").value_or("model"); type != "model")
      file_.refuse("it holds an '", without_controls(type.substr(0, 80)), "', and not a model");
    name_family();
    read_sizes();
    if (architecture_ == "gpt2") {
      config_["n_inner"] = size("feed_forward_length");
      config_["layer_norm_epsilon"] = number("attention.layer_norm_epsilon", 1e-5);
      return std::move(config_);
    }
    read_llama_settings();
    if (architecture_.starts_with("gemma")) read_gemma_settings();
    if (size("expert_count", 0) > 0) {
      config_["num_local_experts"] = size("expert_count");
      config_["num_experts_per_tok"] = size("expert_used_count");
      config_["moe_intermediate_size"] = size("expert_feed_forward_length", size("feed_forward_length"));
      config_["norm_topk_prob"] = true;
    }
    return std::move(config_);
  }

 private:
  [[nodiscard]] std::string key(std::string_view name) const { return text(architecture_, ".", name); }
  [[nodiscard]] double number(std::string_view name, double otherwise) const {
    const double value = file_.number(key(name)).value_or(otherwise);
    if (!std::isfinite(value)) file_.refuse(key(name), " is not finite");
    return value;
  }
  [[nodiscard]] std::int64_t size(std::string_view name, std::optional<std::int64_t> otherwise = {}) const {
    const std::optional<std::int64_t> value = file_.integer(key(name));
    if (!value && otherwise) return *otherwise;
    if (!value || *value < (otherwise ? 0 : 1) || *value > INT32_MAX)
      file_.refuse(key(name), " is missing or out of range");
    return *value;
  }
  [[nodiscard]] File* part_with(const std::string& tensor) const {
    const auto found = std::ranges::find_if(parts_, [&](const File& part) { return part.tensors().contains(tensor); });
    return found != parts_.end() ? &*found : nullptr;
  }

  // Null if there is no such tensor.
  [[nodiscard]] json floats(const std::string& name) const {
    File* const part = part_with(name);
    if (part == nullptr) return nullptr;
    const std::vector<std::int64_t>& shape = part->tensors().at(name).shape;
    if (shape.size() != 1) file_.refuse("the tensor ", name, " must be a vector");
    return std::get<Tensor>(read_tensor(*part, name, {.count = shape[0]})).to_vector<float>();
  }

  void name_family() {
    using Names = std::array<std::string_view, 3>;
    static constexpr std::array families{
        Names{"gpt2", "gpt2", "GPT2LMHeadModel"},       Names{"llama", "llama", "LlamaForCausalLM"},
        Names{"qwen2", "qwen2", "Qwen2ForCausalLM"},    Names{"qwen3", "qwen3", "Qwen3ForCausalLM"},
        Names{"gemma2", "gemma2", "Gemma2ForCausalLM"}, Names{"gemma3", "gemma3_text", "Gemma3ForCausalLM"},
        Names{"phi3", "phi3", "Phi3ForCausalLM"},       Names{"qwen3moe", "qwen3_moe", "Qwen3MoeForCausalLM"}};
    const auto* const found = std::ranges::find(families, architecture_, [](const Names& names) { return names[0]; });
    if (found == families.end()) {
      file_.refuse("frit does not have the architecture '", without_controls(architecture_.substr(0, 80)),
                   "'; in GGUF files it reads gpt2, llama, qwen2, qwen3, qwen3moe, gemma2, gemma3 and phi3");
    }
    const bool is_mixtral = architecture_ == "llama" && size("expert_count", 0) > 0;
    config_["model_type"] = is_mixtral ? "mixtral" : (*found)[1];
    config_["architectures"].push_back(is_mixtral ? "MixtralForCausalLM" : (*found)[2]);
  }

  void read_sizes() {
    const File* const part = part_with("token_embd.weight");
    if (part == nullptr) file_.refuse("it lacks the tensor token_embd.weight");
    config_["vocab_size"] = part->tensors().at("token_embd.weight").shape.front();
    config_["max_position_embeddings"] = size("context_length");
    config_["hidden_size"] = size("embedding_length");
    config_["num_hidden_layers"] = size("block_count");
    config_["num_attention_heads"] = size("attention.head_count");
    config_["tie_word_embeddings"] = part_with("output.weight") == nullptr;
    config_["is_causal"] = size("attention.causal", 1) != 0;
    config_["eos_token_id"] = nullptr;
  }

  void read_llama_settings() {
    const std::int64_t heads = size("attention.head_count");
    const std::int64_t head_size = size("attention.key_length", size("embedding_length") / heads);
    const std::int64_t turned = size("rope.dimension_count", head_size);
    if (size("attention.value_length", head_size) != head_size) file_.refuse("its keys and values differ in size");
    config_["head_dim"] = head_size;
    config_["num_key_value_heads"] = size("attention.head_count_kv", heads);
    config_["intermediate_size"] = size("feed_forward_length");
    config_["rms_norm_eps"] = number("attention.layer_norm_rms_epsilon", 1e-5);
    config_["attention_bias"] = part_with("blk.0.attn_q.bias") != nullptr;
    config_["mlp_bias"] = part_with("blk.0.ffn_up.bias") != nullptr;
    config_["rope_theta"] = number("rope.freq_base", 10000);
    // The half keeps the product with the head's size from rounding down.
    if (turned != head_size)
      config_["partial_rotary_factor"] = (static_cast<double>(turned) + 0.5) / static_cast<double>(head_size);
    read_rope_scaling();
  }

  void read_rope_scaling() {
    const std::string prefix = key("rope.scaling.");
    static constexpr std::array<std::string_view, 7> known{
        "type", "factor", "original_context_length", "finetuned", "attn_factor", "yarn_beta_fast", "yarn_beta_slow"};
    for (const std::string& name : file_.keys()) {
      if (name.starts_with(prefix) && std::ranges::count(known, name.substr(prefix.size())) == 0)
        file_.refuse("frit does not implement ", without_controls(name.substr(0, 80)));
    }
    const std::string type = file_.string(prefix + "type").value_or("linear");
    const double factor = type == "none" ? 0 : number("rope.scaling.factor", number("rope.scale_linear", 0));
    const bool scales = factor != 0 && factor != 1;
    const double magnitude = number("rope.scaling.attn_factor", 1);
    // Llama 3's scaling is stored as a divisor for each pair, which is LongRoPE with only one list.
    const json always = floats("rope_freqs.weight");
    const json short_factor = always.is_null() ? floats("rope_factors_short.weight") : always;
    const std::int64_t context = size("context_length");
    const std::int64_t first_context =
        always.is_null() ? size("rope.scaling.original_context_length", context) : context;
    if (!short_factor.is_null() && !scales) {
      config_["rope_scaling"] = {{"rope_type", "longrope"},
                                 {"short_factor", short_factor},
                                 {"long_factor", always.is_null() ? floats("rope_factors_long.weight") : always},
                                 {"attention_factor", magnitude}};
    } else if (!short_factor.is_null() || magnitude != 1 || (scales && type != "linear" && type != "yarn")) {
      file_.refuse("frit does not implement this mix of settings for ", prefix, "type");
    } else if (scales) {
      config_["rope_scaling"] = {{"rope_type", type}, {"factor", factor}};
      if (type == "yarn") {
        config_["rope_scaling"]["beta_fast"] = number("rope.scaling.yarn_beta_fast", 32);
        config_["rope_scaling"]["beta_slow"] = number("rope.scaling.yarn_beta_slow", 1);
      }
    }
    config_["original_max_position_embeddings"] = first_context;
  }

  void read_gemma_settings() {
    const bool is_second = architecture_ == "gemma2";
    // Only the models of 27B parameters, known by their depth, scale their scores by another size than the head's.
    const bool is_largest = size("block_count") == (is_second ? 46 : 62);
    config_["query_pre_attn_scalar"] =
        is_largest ? json(size("embedding_length") / size("attention.head_count")) : config_["head_dim"];
    const std::int64_t window = size("attention.sliding_window", is_second ? 4096 : 0);
    if (window > 0) config_["sliding_window"] = window;
    const auto cap = [&](const char* name, double otherwise) {
      const double value = number(name, otherwise);
      config_[name] = value > 0 ? json(value) : json();
    };
    cap("final_logit_softcapping", is_second ? 30 : 0);
    const std::int64_t period = size("attention.sliding_window_pattern", is_second ? 2 : 6);
    if (is_second) {
      if (period != 2) file_.refuse("frit does not implement that ", key("attention.sliding_window_pattern"));
      return cap("attn_logit_softcapping", 50);
    }
    config_["sliding_window_pattern"] = window > 0 ? period : 1;
    config_["rope_local_base_freq"] = number("rope.freq_base_swa", 10000);
  }

  std::span<File> parts_;
  File& file_;
  std::string architecture_;
  json config_;
};

}  // namespace

std::vector<File> open_parts(const std::filesystem::path& path) {
  std::vector<File> parts;
  const std::int64_t count = parts.emplace_back(path).integer("split.count").value_or(1);
  if (count <= 1) return parts;
  const auto ending = [&](std::int64_t part) {
    const auto digits = [](std::int64_t number) { return text(100000 + number % 100000).substr(1); };
    return text("-", digits(part), "-of-", digits(count), ".gguf");
  };
  std::string name = utf8_name(path.filename());
  if (!name.ends_with(ending(1)))
    parts.front().refuse("it is one of several parts; name the one that ends in ", ending(1));
  name.resize(name.size() - ending(1).size());
  for (std::int64_t part = 2; part <= count % 100000; ++part)
    parts.emplace_back(path.parent_path() / utf8_path(name + ending(part)));
  return parts;
}

json model_config(std::span<File> parts) { return Translator(parts).translate(); }

}  // namespace frit::llm::gguf
