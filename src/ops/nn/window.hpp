#pragma once

#include "frit/ops/sizes.hpp"
#include "kernel/heavy.hpp"
#include "ops/recording/record.hpp"
#include "tracing/attributes.hpp"

// What convolution and pooling share.
namespace frit::ops {

using tracing::Slide;
using tracing::Slides;

inline constexpr Op average_pool_op{.name = "average_pool", .traced_as = TracedAs::AveragePool};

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

// `shape` with the number of the window's positions along its last axes.
Shape slid_shape(std::string_view op, const Shape& shape, const Slides& slides);

// A signal, a batch of signals or an image as a batch of images.
Tensor as_images(const Tensor& x, std::size_t axes);

// With one slide, the window stands still along the height.
kernel::Window window_of(Slides slides);

}  // namespace frit::ops
