#pragma once

#include "frit/models/layers.hpp"
#include "llm/models/decoders/stored_weights.hpp"

namespace frit::models {

// Makes a decoder's layers, by their full names. Each stored tensor is checked and handed over once, so that little is
// ever held twice.
class LayerSource {
 public:
  struct Options {
    Device device;
    DType dtype = float32;
    std::optional<quant::Scheme> quantization = {};  // For the blocks' linear layers that are stored as floats.
    // The layers will only decode. They are then laid out for speed, and not as transformers has them.
    bool is_for_serving = false;
    double deviation = 0.02;  // Of random weights.
  };

  // One of several linear layers on the same input.
  struct Projection {
    std::string name;
    std::int64_t outputs;
  };
  struct Projected {
    Projection projection;
    nn::AnyLayer layer;
  };

  // Without `stored`, the weights are random, and pending.
  LayerSource(const DecoderLayout& layout, const Options& options, std::optional<StoredWeights> stored = {})
      : layout_(layout), options_(options), stored_(std::move(stored)) {}

  nn::AnyLayer token_embedding(const std::string& name);
  nn::AnyLayer position_embedding(const std::string& name);
  // It comes after the token embedding, to which it may be tied.
  nn::AnyLayer head();
  nn::AnyLayer norm(const std::string& name, std::int64_t size);
  nn::AnyLayer linear(const std::string& name, std::int64_t inputs, std::int64_t outputs, bool has_bias);
  // For serving, neighbours that are stored alike become one layer.
  std::vector<Projected> projections(const std::string& path, const std::vector<Projection>& wanted,
                                     std::int64_t inputs, bool has_biases);
  nn::AnyLayer router(const std::string& name);
  // The named matrices of each expert in turn: [experts, all outputs, inputs], or quantized without the first axis.
  Weight experts(const std::string& path, const std::vector<std::string_view>& names, std::int64_t inputs,
                 std::int64_t outputs);

  // Raises if a stored tensor is left. A model without a head may leave that.
  void check_all_are_used(std::string_view architecture) const;

 private:
  struct Affine {
    Weight weight;
    Tensor bias = {};
  };

  static bool join(Affine& first, const Affine& next);
  Weight take(const std::string& name, const Shape& shape, bool is_transposed = false);
  Tensor take_floats(const std::string& name, const Shape& shape);
  [[nodiscard]] Weight placed(const Weight& weight, bool may_stay_narrow) const;
  [[nodiscard]] Weight quantized_if_asked(const Weight& weight) const;
  Tensor vector(const std::string& name, std::int64_t size, double fresh_value);
  Affine affine(const std::string& name, std::int64_t inputs, std::int64_t outputs, bool has_bias);
  [[nodiscard]] Tensor finished(const Tensor& x) const;
  [[nodiscard]] Weight finished(const Weight& weight) const;
  [[nodiscard]] nn::Linear linear_on(const Parameter& weight) const;
  [[nodiscard]] nn::AnyLayer linear_of(const Affine& affine, bool is_transposed) const;
  [[nodiscard]] nn::Embedding embedding_of(const Tensor& table, std::optional<std::int64_t> padding) const;

  const DecoderLayout& layout_;
  Options options_;
  std::optional<StoredWeights> stored_;
  std::optional<nn::AnyLayer> tied_head_;
};

}  // namespace frit::models
