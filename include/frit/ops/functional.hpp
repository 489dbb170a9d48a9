#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "frit/tensor.hpp"

// The functions that layers and losses are made of. They follow PyTorch.
namespace frit {

/// max(x, 0).
FRIT_API Tensor relu(const Tensor& x);
/// `x` where it is positive, otherwise `x * negative_slope`.
FRIT_API Tensor leaky_relu(const Tensor& x, double negative_slope = 0.01);
/// 1 / (1 + exp(-x)).
FRIT_API Tensor sigmoid(const Tensor& x);

/// x * sigmoid(x).
FRIT_API Tensor silu(const Tensor& x);
/// silu(gate) * up.
FRIT_API Tensor swiglu(const Tensor& gate, const Tensor& up);

enum class Approximate : std::uint8_t { None, Tanh };

struct GeluOptions {
  Approximate approximate = Approximate::None;
};

/// `x` times the normal distribution function of `x`.
FRIT_API Tensor gelu(const Tensor& x, const GeluOptions& options = {});
/// exp(x), scaled to sum to 1 along `axis`.
FRIT_API Tensor softmax(const Tensor& x, std::int64_t axis = -1);
/// The logarithm of `softmax`, without its underflow.
FRIT_API Tensor log_softmax(const Tensor& x, std::int64_t axis = -1);

enum class Reduction : std::uint8_t { None, Mean, Sum };

struct LossOptions {
  Reduction reduction = Reduction::Mean;
};

struct CrossEntropyOptions {
  Tensor weight = {};                ///< Of each class. The mean is then over the weights of the targets.
  std::int64_t ignore_index = -100;  ///< Targets of this class count for nothing.
  Reduction reduction = Reduction::Mean;
  double label_smoothing = 0;  ///< The share of each target that is spread over all classes.
};

/// The cross-entropy of logits [N, C, ...] or [C], against integer classes [N, ...] or probabilities of the logits'
/// shape. A class out of range raises `IndexError` at the next read.
FRIT_API Tensor cross_entropy(const Tensor& logits, const Tensor& target, const CrossEntropyOptions& options = {});
/// The squared difference of two tensors of one shape.
FRIT_API Tensor mse_loss(const Tensor& input, const Tensor& target, const LossOptions& options = {});

/// x times the transpose of `weight` [out, in], plus `bias` if it is defined.
FRIT_API Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {});

struct EmbeddingOptions {
  std::optional<std::int64_t> padding_idx = {};  ///< This row gets no gradient.
};

/// The rows of `weight` at `indices`. One that is negative or too large raises `IndexError` at the next read.
FRIT_API Tensor embedding(const Tensor& indices, const Tensor& weight, const EmbeddingOptions& options = {});

}  // namespace frit
