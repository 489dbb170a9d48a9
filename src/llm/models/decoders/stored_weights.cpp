#include "llm/models/decoders/stored_weights.hpp"

#include <algorithm>

#include "core/control_characters.hpp"
#include "core/text.hpp"
#include "frit/ops/reduction.hpp"
#include "llm/folder.hpp"
#include "llm/gguf/weights.hpp"

namespace frit::models {
namespace {

constexpr const char* head_name = "lm_head.weight";

// Older versions of transformers saved these constants.
bool is_constant(std::string_view name) {
  return name.ends_with(".attn.bias") || name.ends_with(".masked_bias") || name.ends_with(".inv_freq");
}

// Mixtral's files have names of their own.
std::string usual_name(std::string name) {
  for (const auto& [older, usual] : std::initializer_list<std::pair<std::string_view, std::string_view>>{
           {".block_sparse_moe.", ".mlp."}, {".w1.", ".gate_proj."}, {".w3.", ".up_proj."}, {".w2.", ".down_proj."}}) {
    if (const std::size_t at = name.find(older); at != std::string::npos) name.replace(at, older.size(), usual);
  }
  return name;
}

// Keeps only the language model, under the names that it has on its own.
template <class ByName>
void drop_image_encoder(ByName& weights) {
  for (auto& [stored_name, weight] : std::exchange(weights, {})) {
    std::string_view name = stored_name;
    for (const std::string_view prefix : {"model.", "language_model.", "model."}) {
      if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
    }
    if (name.starts_with("vision_tower.") || name.starts_with("multi_modal_projector.")) continue;
    weights.emplace(name, std::move(weight));
  }
}

class Collector {
 public:
  Collector(const DecoderLayout& layout, std::string source, std::string prefix)
      : layout_(layout), source_(std::move(source)), prefix_(std::move(prefix)) {}

  void add(const std::string& stored_name, const Weight& weight) {
    const std::string name = stored_name == head_name ? stored_name : prefix_ + usual_name(stored_name);
    if (is_constant(name)) return;
    const auto* const tensor = std::get_if<Tensor>(&weight);
    if (tensor != nullptr && tensor->ndim() == 3 && tensor->size(0) == layout_.experts.count) {
      if (name.ends_with(".experts.down_proj")) return add_experts(name, "down_proj", *tensor);
      if (name.ends_with(".experts.gate_up_proj") && tensor->size(1) % 2 == 0) {
        const Tensors halves = split(*tensor, 2, 1);
        add_experts(name, "gate_proj", halves[0]);
        return add_experts(name, "up_proj", halves[1]);
      }
    }
    insert(name, weight);
  }

  StoredWeights finish() {
    if (layout_.ties_head) drop_tied_head();
    StoredWeights stored{source_};
    const std::string final_norm = text(layout_.base, ".", layout_.names.final_norm, ".weight");
    for (const auto& [name, weight] : weights_) {
      stored.makers.emplace(name, [kept = weight] { return kept; });
      const auto* const tensor = std::get_if<Tensor>(&weight);
      stored.has_quantized_experts |= tensor == nullptr && name.find(".experts.") != std::string::npos;
      if (tensor != nullptr && name == final_norm) stored.dtype = tensor->dtype();
    }
    return stored;
  }

 private:
  void insert(const std::string& name, const Weight& weight) {
    if (!weights_.emplace(name, weight).second)
      fail<FileError>(source_, ": the weights have ", without_controls(name), " twice, under an old and a new name");
  }

  // A state dict has all experts of a layer in one tensor.
  void add_experts(const std::string& name, std::string_view projection, const Tensor& stacked) {
    for (std::int64_t i = 0; i < stacked.size(0); ++i)
      insert(text(name.substr(0, name.rfind('.') + 1), i, ".", projection, ".weight"), stacked[i]);
  }

  void drop_tied_head() {
    const auto head = weights_.find(head_name);
    if (head == weights_.end()) return;
    // Some writers keep only one of two names that share their memory.
    const auto [embedding, was_missing] =
        weights_.try_emplace(text(layout_.base, ".", layout_.names.embedding, ".weight"), head->second);
    const auto* const first = std::get_if<Tensor>(&embedding->second);
    const auto* const second = std::get_if<Tensor>(&head->second);
    if (was_missing || (first != nullptr && second != nullptr && first->shape() == second->shape() &&
                        all(*first == *second).item<bool>()))
      weights_.erase(head);
  }

  const DecoderLayout& layout_;
  std::string source_, prefix_;
  std::map<std::string, Weight> weights_;
};

}  // namespace

StoredWeights read_stored_weights(const std::filesystem::path& path, const DecoderLayout& layout, bool mmap) {
  if (llm::is_file(path)) return llm::gguf::read_weights(path, layout);
  quant::Weights files = quant::load_weights(path, {.device = Device(), .mmap = mmap});
  if (layout.has_image_encoder) {
    drop_image_encoder(files.plain);
    drop_image_encoder(files.quantized);
  }
  const std::string base = text(layout.base, ".");
  const bool has_base =
      std::ranges::any_of(files.plain, [&](const auto& entry) { return entry.first.starts_with(base); });
  Collector collector(layout, llm::quoted_path(path), has_base ? "" : base);
  for (const auto& [name, tensor] : files.plain) collector.add(name, tensor);
  for (const auto& [name, matrix] : files.quantized) collector.add(name, matrix);
  return collector.finish();
}

bool can_quantize_experts(const DecoderLayout& layout) {
  constexpr std::int64_t tile = 16;
  return layout.experts.inner % tile == 0 && layout.width % tile == 0;
}

}  // namespace frit::models
