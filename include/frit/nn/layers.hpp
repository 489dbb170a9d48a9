#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "frit/error.hpp"
#include "frit/nn/containers.hpp"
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

// These are types of their own, so that a summary can name them.
// clang-format off
struct ReLU : Activation<relu> { FRIT_CALLABLE };
struct SiLU : Activation<silu> { FRIT_CALLABLE };
struct Sigmoid : Activation<sigmoid> { FRIT_CALLABLE };
struct Tanh : Activation<tanh> { FRIT_CALLABLE };
// clang-format on

/// A function of one tensor and an axis as a layer.
template <Tensor (*function)(const Tensor&, std::int64_t)>
struct AxisActivation : Module {
  explicit AxisActivation(std::int64_t axis) : dim(axis) {}

  std::int64_t dim;
  FRIT_MEMBERS()

  [[nodiscard]] Tensor forward(const Tensor& x) const { return function(x, dim); }
};

struct Softmax : AxisActivation<softmax> {
  using AxisActivation::AxisActivation;
  FRIT_CALLABLE
};

struct LogSoftmax : AxisActivation<log_softmax> {
  using AxisActivation::AxisActivation;
  FRIT_CALLABLE
};

}  // namespace frit::nn
