#pragma once

#include <array>
#include <cstdint>
#include <variant>

#include "core/shape.hpp"

// The operations that have hand-tuned kernels.
namespace frit::kernel {

// Inputs [batch..., m, k] and [batch..., k, n]; result [batch..., m, n].
struct Matmul {
  Shape batch;
  std::int64_t m = 0, n = 0, k = 0;
};

// A window that slides over height and width.
struct Window {
  using Pair = std::array<std::int64_t, 2>;
  Pair size{}, stride{}, dilation{}, pad_before{}, pad_after{};

  [[nodiscard]] std::int64_t span(std::size_t axis) const { return (size[axis] - 1) * dilation[axis] + 1; }
};

struct Convolution {
  // The inputs of each pass: (input, weight), (output gradient, weight), (output gradient, input).
  enum class Pass : std::uint8_t { Forward, InputGradient, WeightGradient };
  Pass pass = Pass::Forward;
  Shape input, weight, output;
  std::int64_t groups = 1;
  Window window;

  [[nodiscard]] const Shape& result() const {
    if (pass == Pass::Forward) return output;
    return pass == Pass::InputGradient ? input : weight;
  }
};

// Forward: input -> (maxima, their int32 positions in the plane). Gradient: (output gradient, positions) -> input
// gradient.
struct MaxPool {
  bool gradient = false;
  Shape input, output;
  Window window;
};

using Heavy = std::variant<Matmul, Convolution, MaxPool>;

// The dense layout of an NCHW shape with the channels innermost.
inline Strides channels_last_strides(const Shape& shape) {
  return {shape[1] * shape[2] * shape[3], 1, shape[1] * shape[3], shape[1]};
}

}  // namespace frit::kernel
