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

/// Gives the last axes, of shape `normalized_shape`, mean 0 and variance 1; then scales and shifts them by `weight` and
/// `bias` if they are defined.
FRIT_API Tensor layer_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight = {},
                           const Tensor& bias = {}, double eps = 1e-5);
/// Divides the last axes by their root mean square. `eps` is by default the epsilon of the dtype that it computes in.
FRIT_API Tensor rms_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight = {},
                         std::optional<double> eps = {});

/// One number for both axes of an image, or `{height, width}`.
struct Size2d {
  constexpr Size2d(std::int64_t both) : height(both), width(both) {}
  constexpr Size2d(std::int64_t rows, std::int64_t columns) : height(rows), width(columns) {}

  std::int64_t height;
  std::int64_t width;
};

/// The zeros around an image: one number, `{height, width}`, `{{top, bottom}, {left, right}}`, "same" or "valid".
struct FRIT_API Padding {
  struct Sides {
    std::int64_t before;
    std::int64_t after;
  };

  template <std::integral T>
  constexpr Padding(T all) : Padding(all, all) {}
  constexpr Padding(std::int64_t rows, std::int64_t columns) : height{rows, rows}, width{columns, columns} {}
  constexpr Padding(Sides rows, Sides columns) : height(rows), width(columns) {}
  /// "same" makes the output's size the input's over the stride, rounded up; an odd zero goes at the end.
  Padding(const char* mode);

  Sides height{};
  Sides width{};
  bool same = false;
};

struct Conv2dOptions {
  Size2d stride = 1;
  Padding padding = 0;
  Size2d dilation = 1;
  std::int64_t groups = 1;
};

/// Correlates images [N, C, H, W] or [C, H, W] with filters [out, C / groups, height, width], and adds `bias` if it is
/// defined.
FRIT_API Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                       const Conv2dOptions& options = {});

struct MaxPool2dOptions {
  std::optional<Size2d> stride = {};  ///< By default the window.
  Size2d padding = 0;
  Size2d dilation = 1;
  bool ceil_mode = false;  ///< Adds a last window that hangs over the edge.
};

/// The maximum of each window of images [N, C, H, W] or [C, H, W].
FRIT_API Tensor max_pool2d(const Tensor& x, Size2d window, const MaxPool2dOptions& options = {});
/// `max_pool2d`, and each maximum's int64 position `row * W + column`.
FRIT_API ValuesAndIndices max_pool2d_with_indices(const Tensor& x, Size2d window, const MaxPool2dOptions& options = {});

}  // namespace frit
