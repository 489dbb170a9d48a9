#include "llm/gguf/weights.hpp"

#include "core/control_characters.hpp"
#include "llm/folder.hpp"
#include "llm/gguf/small_files.hpp"
#include "llm/gguf/tensors.hpp"

namespace frit::llm::gguf {
namespace {

using models::DecoderLayout;

// transformers' name for each layer of the file. Experts have "#" in place of their number.
std::map<std::string, std::string> layer_names(const DecoderLayout& layout) {
  const models::DecoderNames& own = layout.names;
  const std::string base = text(layout.base, ".");
  std::map<std::string, std::string> names{{"token_embd", text(base, own.embedding)},
                                           {"position_embd", text(base, own.positions)},
                                           {"output_norm", text(base, own.final_norm)},
                                           {"output", "lm_head"}};
  const auto in_attention = [&](std::string_view name) { return text(own.attention, ".", name); };
  const std::map<std::string_view, std::string> in_layer{
      {"attn_norm", text(own.before_attention)},
      {"attn_qkv", in_attention(own.query_key_value.size() == 1 ? own.query_key_value[0] : "qkv_proj")},
      {"attn_q", in_attention("q_proj")},
      {"attn_k", in_attention("k_proj")},
      {"attn_v", in_attention("v_proj")},
      {"attn_q_norm", in_attention("q_norm")},
      {"attn_k_norm", in_attention("k_norm")},
      {"attn_output", in_attention(own.attention_output)},
      {"post_attention_norm", text(own.after_attention)},
      {"ffn_norm", text(own.before_mlp)},
      {"ffn_gate", "mlp.gate_proj"},
      {"ffn_up", text("mlp.", own.up.back())},
      {"ffn_down", text("mlp.", own.down)},
      {"post_ffw_norm", text(own.after_mlp)},
      {"ffn_gate_inp", "mlp.gate"},
      {"ffn_gate_exps", "mlp.experts.#.gate_proj"},
      {"ffn_up_exps", "mlp.experts.#.up_proj"},
      {"ffn_down_exps", "mlp.experts.#.down_proj"}};
  for (std::size_t i = 0; i < layout.layers.size(); ++i) {
    for (const auto& [stored, name] : in_layer)
      names[text("blk.", i, ".", stored)] = text(base, own.stack, ".", i, ".", name);
  }
  std::erase_if(names, [](const auto& entry) { return entry.second.ends_with('.'); });
  return names;
}

class Collector {
 public:
  Collector(const std::filesystem::path& path, const DecoderLayout& layout)
      : layout_(layout),
        names_(layer_names(layout)),
        parts_(std::make_shared<std::vector<File>>(open_parts(path))),
        interleaves_pairs_(parts_->front().string("general.architecture") == "llama"),
        stored_{quoted_path(path)} {}

  models::StoredWeights collect() && {
    for (File& part : *parts_) {
      for (const auto& [name, entry] : part.tensors()) {
        if (!name.starts_with("rope_")) add(part, name, entry.shape);  // Those are in the config.
      }
    }
    return std::move(stored_);
  }

 private:
  void add(File& part, const std::string& name, const std::vector<std::int64_t>& shape) {
    const std::optional<DType> dtype = check_tensor(part, name);
    const std::size_t dot = std::min(name.rfind('.'), name.size());
    const std::string layer = name.substr(0, dot);
    const auto found = names_.find(layer);
    const bool is_experts = layer.ends_with("_exps");
    if (found == names_.end() ||
        (is_experts ? shape.size() != 3 || shape[0] != layout_.experts.count : shape.size() > 2))
      part.refuse("the model has no place for the tensor ", without_controls(name.substr(0, 80)));
    // Gemma's states pass the range of float16.
    if (name == "blk.0.attn_output.weight")
      stored_.dtype = dtype == float16 && layout_.norm == models::Norm::Gemma ? float32 : dtype.value_or(bfloat16);
    stored_.has_quantized_experts |= is_experts && !dtype;
    const bool has_pairs = interleaves_pairs_ && (layer.ends_with(".attn_q") || layer.ends_with(".attn_k"));
    const std::int64_t count = shape[is_experts ? 1 : 0];
    for (std::int64_t expert = 0; expert < (is_experts ? shape[0] : 1); ++expert) {
      std::string own = found->second + name.substr(dot);
      if (is_experts) own.replace(own.find('#'), 1, text(expert));
      stored_.makers.emplace(own, maker(part, name, {expert * count, count, has_pairs ? layout_.head_size : 0}));
    }
  }

  std::function<models::Weight()> maker(File& part, const std::string& name, const Rows& rows) const {
    const bool has_one_added = layout_.norm == models::Norm::Gemma && name.ends_with("norm.weight");
    const bool transposes = layout_.stores_transposed && name.starts_with("blk.");
    return [file = std::shared_ptr<File>(parts_, &part), name, rows, has_one_added, transposes]() -> models::Weight {
      models::Weight weight = read_tensor(*file, name, rows);
      const auto* const tensor = std::get_if<Tensor>(&weight);
      if (tensor == nullptr) return weight;
      if (has_one_added) return tensor->to(float32) - 1;
      return transposes && tensor->ndim() == 2 ? transpose(*tensor) : *tensor;
    };
  }

  const DecoderLayout& layout_;
  std::map<std::string, std::string> names_;
  std::shared_ptr<std::vector<File>> parts_;
  bool interleaves_pairs_;
  models::StoredWeights stored_;
};

}  // namespace

models::StoredWeights read_weights(const std::filesystem::path& path, const DecoderLayout& layout) {
  return Collector(path, layout).collect();
}

}  // namespace frit::llm::gguf
