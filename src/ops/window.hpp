#pragma once

#include "frit/ops/sizes.hpp"
#include "kernel/heavy.hpp"
#include "ops/record.hpp"

// What convolution and pooling share.
namespace frit::ops {

// How a window moves along one axis.
struct Slide {
  std::int64_t size = 1, stride = 1, dilation = 1, before = 0, after = 0;

  [[nodiscard]] std::int64_t span() const { return (size - 1) * dilation + 1; }
  [[nodiscard]] std::int64_t places(std::int64_t length) const {
    return (length + before + after - span()) / stride + 1;
  }
};

// One for each of the last axes of a tensor.
using Slides = std::vector<Slide>;

inline Shape sizes_of(std::int64_t size) { return {size}; }
inline Shape sizes_of(Size2d size) { return {size.height, size.width}; }
inline Shape sizes_of(Size3d size) { return {size.depth, size.height, size.width}; }

// Raises unless `x` is floating-point, and has channels, then `axes` axes that are not empty, and perhaps a batch axis.
void check_signals(std::string_view op, const Tensor& x, std::size_t axes);

// Raises unless sizes, strides and dilations are positive and the padding is not negative.
void check_slides(std::string_view op, const Slides& slides);

// The checked slides of a pooling. Ceil mode becomes more padding at the end.
Slides pooling_slides(std::string_view op, const Tensor& x, const Shape& window, const Shape& stride,
                      const Shape& padding, const Shape& dilation, bool ceil_mode);

// `shape` with the number of the window's places along its last axes.
Shape slid_shape(std::string_view op, const Shape& shape, const Slides& slides);

// A signal, a batch of signals or an image as a batch of images.
Tensor as_images(const Tensor& x, std::size_t axes);

// Slides as a node's leading attributes. For a `kernel::Window` they are made two, of which the first may stand still.
inline constexpr std::size_t window_attributes = 10;
Shape to_attributes(const Slides& slides);
Shape to_window_attributes(Slides slides);
Slides slides_of(const graph::Attributes& attributes, std::size_t count);
kernel::Window window_of(const graph::Attributes& attributes);

}  // namespace frit::ops
