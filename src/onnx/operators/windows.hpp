#pragma once

#include "onnx/operators/common.hpp"

namespace frit::onnx::importer {

// How the window of a convolution or a pool moves along one axis.
struct Slide {
  [[nodiscard]] std::int64_t span() const { return (size - 1) * dilation + 1; }

  std::int64_t size;
  std::int64_t stride;
  std::int64_t dilation;
  std::int64_t before;
  std::int64_t after;
};

using Slides = SmallVector<Slide, 3>;

// From the attributes "strides", "dilations" and "pads".
Slides given_slides(const NodeContext& c, const Shape& window);
// The same with "auto_pad", for an input with the spatial sizes `lengths`.
Slides slides_over(const NodeContext& c, const Shape& window, const Shape& lengths);
// A view [..., places..., window...] of the windows over the last axes of `x`, once it is padded with `filling`.
Tensor windows_of(const Tensor& x, const Slides& slides, Scalar filling);

}  // namespace frit::onnx::importer
