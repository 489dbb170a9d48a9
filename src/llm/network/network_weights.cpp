#include "llm/network/network_weights.hpp"

#include <algorithm>

#include "core/control_characters.hpp"
#include "core/text.hpp"
#include "frit/ops.hpp"
#include "frit/runtime.hpp"
#include "kernel/backend.hpp"

namespace frit::llm {
namespace {

using quant::QuantizedMatrix;

struct Source {
  std::string name;
  std::int64_t outputs;
};

bool is_embedding(std::string_view name) {
  return name.ends_with("wte.weight") || name.ends_with("embed_tokens.weight");
}

// Hands each stored tensor over once, so that no more than one layer is held twice.
class Reader {
 public:
  Reader(const std::filesystem::path& folder, const NetworkConfig& config, Device device)
      : folder_(folder),
        config_(config),
        device_(device),
        // On a GPU, the mapping ends once the weights have been copied.
        stored_(
            quant::load_weights(folder, {.device = Device(), .mmap = !kernel::capabilities(device).has_host_memory})) {
    drop_tied_head(stored_, config);
    const std::string prefix = is_gpt2() ? "transformer." : "model.";
    const auto has_prefix = [&](const auto& entry) { return entry.first.starts_with(prefix); };
    if (std::ranges::any_of(stored_.plain, has_prefix)) prefix_ = prefix;
  }

  NetworkWeights read(std::optional<DType> dtype) {
    const std::string final_norm = prefix_ + (is_gpt2() ? "ln_f" : "norm");
    const auto sample = stored_.plain.find(final_norm + ".weight");
    const DType stored = sample == stored_.plain.end() ? float32 : sample->second.dtype();
    // Float16 never stands in for bfloat16, whose range some models need.
    const kernel::Capabilities& device = kernel::capabilities(device_);
    const bool keeps_stored =
        (stored == float16 || stored == bfloat16) && (device.multiplies_fast(stored) || !device.mixes_matmul_dtypes);
    dtype_ = dtype.value_or(keeps_stored ? stored : float32);
    if (dtype_ != float32 && dtype_ != float16 && dtype_ != bfloat16)
      fail<DTypeError>("a language model computes in float32, float16 or bfloat16, not ", dtype_);

    const std::int64_t width = config_.width;
    NetworkWeights weights{.dtype = dtype_, .final_norm = norm(final_norm)};
    weights.tokens = matrix(prefix_ + (is_gpt2() ? "wte.weight" : "embed_tokens.weight"), {config_.vocabulary, width});
    if (is_gpt2()) weights.positions = plain(prefix_ + "wpe.weight", {config_.context, width});
    for (std::int64_t i = 0; i < config_.layers; ++i) {
      weights.layers.push_back(is_gpt2() ? gpt2_layer(text(prefix_, "h.", i, "."))
                                         : llama_layer(text(prefix_, "layers.", i, ".")));
      eval();
    }
    const bool has_head = stored_.plain.contains("lm_head.weight") || stored_.quantized.contains("lm_head.weight");
    weights.head = config_.ties_head && !has_head ? Projection{{{weights.tokens}}}
                                                  : projection({{"lm_head", config_.vocabulary}}, width, false);
    eval();
    for (const auto& entry : stored_.plain) check_is_unused(entry.first);
    for (const auto& entry : stored_.quantized) check_is_unused(entry.first);
    return weights;
  }

 private:
  [[nodiscard]] bool is_gpt2() const { return config_.family == NetworkConfig::Family::Gpt2; }

  void check_is_unused(const std::string& name) const {
    if (role_of(name, config_) != Role::Unused)
      fail<FileError>(folder_.string(), ": the weights have ", without_controls(name),
                      ", for which config.json has no place");
  }

  void check_shape(const std::string& name, const Shape& found, const Shape& expected) const {
    if (found != expected)
      fail<FileError>(folder_.string(), ": ", name, " has shape ", found, ", and config.json asks for ", expected);
  }

  Tensor plain(const std::string& name, const Shape& shape, bool is_matrix = false) {
    auto found = stored_.plain.extract(name);
    if (!found) fail<FileError>(folder_.string(), ": the weights lack ", name);
    check_shape(name, found.mapped().shape(), shape);
    if (!is_floating(found.mapped().dtype()) || item_size(found.mapped().dtype()) == 1)
      fail<FileError>(folder_.string(), ": ", name, " is ", found.mapped().dtype(), ", not a float of 16 bits or more");
    // Not every device has float64.
    const Tensor value = found.mapped().dtype() == float64 ? found.mapped().to(float32) : found.mapped();
    const bool stays = is_matrix && dtype_ == float32 && kernel::capabilities(device_).mixes_matmul_dtypes;
    return value.to(device_).to(stays ? value.dtype() : dtype_);
  }

  Matrix matrix(const std::string& name, const Shape& shape) {
    if (auto found = stored_.quantized.extract(name)) {
      check_shape(name, found.mapped().shape(), shape);
      return found.mapped().to(device_);
    }
    if (role_of(name, config_) != Role::TransposedLinear) return plain(name, shape, true);
    return contiguous(transpose(plain(name, {shape[1], shape[0]}, true)));
  }

  Norm norm(const std::string& name) {
    return {plain(name + ".weight", {config_.width}), is_gpt2() ? plain(name + ".bias", {config_.width}) : Tensor()};
  }

  // Appends the rows of `next` to `part`, if they are alike.
  static bool join(Projection::Part& part, const Projection::Part& next) {
    if (part.matrix.index() != next.matrix.index() || part.bias.defined() != next.bias.defined()) return false;
    if (const auto* first = std::get_if<QuantizedMatrix>(&part.matrix)) {
      const auto& second = std::get<QuantizedMatrix>(next.matrix);
      if (first->scheme() != second.scheme() || first->shape()[0] % 16 != 0) return false;
      part.matrix = quant::concat_rows({*first, second});
    } else {
      part.matrix = concat({std::get<Tensor>(part.matrix), std::get<Tensor>(next.matrix)});
    }
    if (part.bias.defined()) part.bias = concat({part.bias, next.bias});
    return true;
  }

  Projection projection(const std::vector<Source>& sources, std::int64_t inputs, bool has_biases) {
    Projection result;
    for (const auto& [name, outputs] : sources) {
      Projection::Part part{matrix(name + ".weight", {outputs, inputs})};
      if (has_biases) part.bias = plain(name + ".bias", {outputs});
      if (result.parts.empty() || !join(result.parts.back(), part)) result.parts.push_back(std::move(part));
    }
    return result;
  }

  Layer gpt2_layer(const std::string& layer) {
    const std::int64_t width = config_.width;
    return {norm(layer + "ln_1"),
            norm(layer + "ln_2"),
            projection({{layer + "attn.c_attn", 3 * width}}, width, true),
            projection({{layer + "attn.c_proj", width}}, width, true),
            projection({{layer + "mlp.c_fc", config_.inner}}, width, true),
            projection({{layer + "mlp.c_proj", width}}, config_.inner, true)};
  }

  Layer llama_layer(const std::string& layer) {
    const std::int64_t width = config_.width;
    const std::int64_t queries = config_.heads * config_.head_size;
    const std::int64_t keys = config_.key_heads * config_.head_size;
    const std::string attention = layer + "self_attn.";
    return {norm(layer + "input_layernorm"),
            norm(layer + "post_attention_layernorm"),
            projection({{attention + "q_proj", queries}, {attention + "k_proj", keys}, {attention + "v_proj", keys}},
                       width, config_.biases.query_key_value),
            projection({{attention + "o_proj", width}}, queries, config_.biases.attention_output),
            projection({{layer + "mlp.gate_proj", config_.inner}, {layer + "mlp.up_proj", config_.inner}}, width,
                       config_.biases.mlp),
            projection({{layer + "mlp.down_proj", width}}, config_.inner, config_.biases.mlp)};
  }

  const std::filesystem::path& folder_;
  const NetworkConfig& config_;
  Device device_;
  DType dtype_ = float32;
  quant::Weights stored_;
  std::string prefix_;
};

}  // namespace

NetworkWeights read_network_weights(const std::filesystem::path& folder, const NetworkConfig& config, Device device,
                                    std::optional<DType> dtype) {
  NetworkWeights weights = Reader(folder, config, device).read(dtype);
  release_cached_memory();  // What the stored forms took will not be asked for again.
  return weights;
}

void drop_tied_head(quant::Weights& weights, const NetworkConfig& config) {
  const auto head = weights.plain.find("lm_head.weight");
  if (!config.ties_head || head == weights.plain.end()) return;
  const auto embedding =
      std::ranges::find_if(weights.plain, [](const auto& entry) { return is_embedding(entry.first); });
  if (embedding == weights.plain.end()) {
    // Some writers keep only one of two names that share their memory.
    const bool is_gpt2 = config.family == NetworkConfig::Family::Gpt2;
    weights.plain.emplace(is_gpt2 ? "transformer.wte.weight" : "model.embed_tokens.weight", head->second);
  } else if (embedding->second.shape() != head->second.shape() || any(embedding->second != head->second).item<bool>()) {
    return;
  }
  weights.plain.erase("lm_head.weight");
}

Role role_of(std::string_view name, const NetworkConfig& config) {
  if (name == "lm_head.weight" || is_embedding(name)) return Role::Vocabulary;
  if (name.ends_with(".attn.bias") || name.ends_with(".masked_bias") || name.ends_with(".inv_freq"))
    return Role::Unused;
  if (config.family == NetworkConfig::Family::Llama) return name.ends_with("_proj.weight") ? Role::Linear : Role::Other;
  const bool is_linear =
      name.ends_with(".c_attn.weight") || name.ends_with(".c_proj.weight") || name.ends_with(".c_fc.weight");
  return is_linear ? Role::TransposedLinear : Role::Other;
}

}  // namespace frit::llm
