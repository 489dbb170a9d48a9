#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "frit/error.hpp"
#include "frit/nn/module.hpp"
#include "frit/ops/elementwise.hpp"
#include "frit/ops/functional.hpp"
#include "frit/ops/manipulation.hpp"
#include "frit/random.hpp"

// Layers, with PyTorch's arguments, initialisation and state-dict keys.
namespace frit::nn {

struct LinearOptions {
  bool bias = true;
  std::optional<DType> dtype = {};
  std::optional<Device> device = {};
};

/// x times the transpose of `weight`, plus `bias`.
struct FRIT_API Linear : Module {
  Linear(std::int64_t in_features, std::int64_t out_features, const LinearOptions& options = {});

  Parameter weight;
  Parameter bias;
  FRIT_MEMBERS(weight, bias)

  [[nodiscard]] Tensor forward(const Tensor& x) const { return linear(x, weight, bias); }
};

struct EmbeddingLayerOptions {
  std::optional<std::int64_t> padding_idx = {};  ///< This row starts as zeros, and gets no gradient.
  std::optional<DType> dtype = {};
  std::optional<Device> device = {};
};

/// A table of vectors, looked up by index.
struct FRIT_API Embedding : Module {
  Embedding(std::int64_t num_embeddings, std::int64_t embedding_dim, const EmbeddingLayerOptions& given = {});

  EmbeddingOptions options;
  Parameter weight;
  FRIT_MEMBERS(weight)

  [[nodiscard]] Tensor forward(const Tensor& indices) const { return embedding(indices, weight, options); }
};

/// `flatten` as a layer; by default it keeps the batch axis.
struct Flatten : Module {
  Flatten() = default;
  explicit Flatten(std::int64_t first, std::int64_t last = -1) : start_dim(first), end_dim(last) {}

  std::int64_t start_dim = 1;
  std::int64_t end_dim = -1;
  FRIT_MEMBERS()

  [[nodiscard]] Tensor forward(const Tensor& x) const { return flatten(x, start_dim, end_dim); }
};

/// `dropout` while the module is training.
struct FRIT_API Dropout : Module {
  Dropout() = default;
  explicit Dropout(double probability);

  double p = 0.5;
  FRIT_MEMBERS()

  [[nodiscard]] Tensor forward(const Tensor& x) const { return dropout(x, p, training()); }
};

/// `leaky_relu` as a layer.
struct LeakyReLU : Module {
  LeakyReLU() = default;
  explicit LeakyReLU(double slope) : negative_slope(slope) {}

  double negative_slope = 0.01;
  FRIT_MEMBERS()

  [[nodiscard]] Tensor forward(const Tensor& x) const { return leaky_relu(x, negative_slope); }
};

/// `gelu` as a layer.
struct GELU : Module {
  GELU() = default;
  explicit GELU(const GeluOptions& given) : options(given) {}

  GeluOptions options;
  FRIT_MEMBERS()

  [[nodiscard]] Tensor forward(const Tensor& x) const { return gelu(x, options); }
};

/// A function of one tensor as a layer.
template <Tensor (*function)(const Tensor&)>
struct Activation : Module {
  FRIT_MEMBERS()

  [[nodiscard]] Tensor forward(const Tensor& x) const { return function(x); }
};

using ReLU = Activation<relu>;
using SiLU = Activation<silu>;
using Sigmoid = Activation<sigmoid>;
using Tanh = Activation<tanh>;

/// A function of one tensor and an axis as a layer.
template <Tensor (*function)(const Tensor&, std::int64_t)>
struct AxisActivation : Module {
  explicit AxisActivation(std::int64_t axis) : dim(axis) {}

  std::int64_t dim;
  FRIT_MEMBERS()

  [[nodiscard]] Tensor forward(const Tensor& x) const { return function(x, dim); }
};

using Softmax = AxisActivation<softmax>;
using LogSoftmax = AxisActivation<log_softmax>;

/// Layers of one type, such as a transformer's blocks. Their names are "0", "1" and so on.
template <std::derived_from<Module> Layer>
class ModuleList : public Module {
 public:
  ModuleList() = default;
  /// `count` layers, each constructed from `args`.
  template <class... Args>
  explicit ModuleList(std::size_t count, const Args&... args) {
    layers_.reserve(count);
    while (layers_.size() < count) layers_.emplace_back(args...);
  }
  ModuleList(ModuleList&&) noexcept = default;
  ModuleList& operator=(ModuleList&&) noexcept = default;
  ModuleList(ModuleList& original) : Module(original) {
    for (Layer& layer : original) layers_.emplace_back(layer);
  }
  ~ModuleList() override = default;

  void append(Layer&& layer) { layers_.push_back(std::move(layer)); }
  [[nodiscard]] std::size_t size() const { return layers_.size(); }
  Layer& operator[](std::size_t position) {
    if (position >= size())
      throw IndexError("ModuleList: there is no layer " + std::to_string(position) + " among " +
                       std::to_string(size()));
    return layers_[position];
  }
  auto begin() { return layers_.begin(); }
  auto end() { return layers_.end(); }

  void visit_members(MemberVisitor& visitor) override {
    for (std::size_t i = 0; i < size(); ++i) visitor.visit(std::to_string(i), layers_[i]);
  }

 private:
  std::vector<Layer> layers_;
};

/// Layers that run one after the other. Their names are "0", "1" and so on.
class FRIT_API Sequential : public Module {
 public:
  Sequential() = default;
  template <std::derived_from<Module>... Layers>
  explicit Sequential(Layers&&... layers) {
    (append(std::forward<Layers>(layers)), ...);
  }
  Sequential(Sequential&&) noexcept = default;
  Sequential& operator=(Sequential&&) noexcept = default;
  Sequential(Sequential& original);
  ~Sequential() override = default;

  /// Moves a layer to the end.
  template <std::derived_from<Module> Layer>
  void append(Layer&& layer) {
    Entry entry{.module = std::make_unique<Layer>(std::forward<Layer>(layer)),
                .call = [](Module& module, const Tensor& x) -> Tensor { return static_cast<Layer&>(module)(x); }};
    if constexpr (std::constructible_from<Layer, Layer&>) {
      entry.copy = [](Module& module) -> std::unique_ptr<Module> {
        return std::make_unique<Layer>(static_cast<Layer&>(module));
      };
    }
    layers_.push_back(std::move(entry));
  }

  [[nodiscard]] std::size_t size() const { return layers_.size(); }
  /// A layer by its position.
  Module& operator[](std::size_t position);

  void visit_members(MemberVisitor& visitor) override;
  FRIT_CALLABLE

  Tensor forward(Tensor x);

 private:
  struct Entry {
    std::unique_ptr<Module> module;
    Tensor (*call)(Module&, const Tensor&) = nullptr;
    std::unique_ptr<Module> (*copy)(Module&) = nullptr;
  };

  std::vector<Entry> layers_;
};

}  // namespace frit::nn
