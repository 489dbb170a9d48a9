#pragma once

#include <list>

#include "frit/ops/attention.hpp"
#include "llm/models/decoders/layer_source.hpp"

namespace frit::models {

// Where a decoder that generates keeps the keys and values of earlier tokens.
class AttentionCache {
 public:
  AttentionCache() = default;
  AttentionCache(const AttentionCache&) = delete;
  AttentionCache& operator=(const AttentionCache&) = delete;
  virtual ~AttentionCache() = default;

  // Stores the keys and values, and returns what each query makes of its sequence. All are [tokens, heads, size]. Of
  // the options it reads the scale, the window and the soft cap.
  virtual Tensor attend(std::size_t layer, const Tensor& query, const Tensor& key, const Tensor& value,
                        const AttentionOptions& options) = 0;
};

// Holds the named layers of a module, so that `for_each_layer` can replace them.
class Layers {
 public:
  Layers() = default;
  Layers(const Layers&) = delete;
  Layers& operator=(const Layers&) = delete;
  virtual ~Layers() = default;

  std::list<std::pair<std::string, nn::AnyLayer>> layers;

 protected:
  nn::AnyLayer* add(std::string_view name, nn::AnyLayer layer) {
    return &layers.emplace_back(name, std::move(layer)).second;
  }
  // Null if nothing would be dropped.
  nn::AnyLayer* add_dropout(std::string_view name, double p) { return p > 0 ? add(name, nn::Dropout(p)) : nullptr; }
  void visit_layers(nn::MemberVisitor& visitor) {
    for (auto& [name, layer] : layers) visitor.visit(name, static_cast<nn::Module&>(layer));
  }

  static Tensor apply_if_present(nn::AnyLayer* layer, const Tensor& x) { return layer != nullptr ? (*layer)(x) : x; }
};

// `path` is the block's full name, with a dot after it.
std::unique_ptr<Block> make_decoder_layer(const DecoderLayout& layout, std::size_t number, const std::string& path,
                                          LayerSource& source);
std::unique_ptr<Block> make_experts(const DecoderLayout& layout, const std::string& path, LayerSource& source);

}  // namespace frit::models

// What a decoder works out once for all of its layers.
struct frit::detail::LayerContext {
  std::vector<Rotation> rotations;
  Tensor mask = {}, sequence_ids = {};  // As `scaled_dot_product_attention` takes them.
  // With a cache, the states are [tokens, width] and not [batch, length, width].
  models::AttentionCache* cache = nullptr;
  // If it is set, the last layer leaves its MLP here. Only the tokens that get logits need that.
  std::function<Tensor(const Tensor&)>* last_mlp = nullptr;
  std::optional<DType> dtype = {};  // Of the states, if the embedding may be stored in another.
};
