#pragma once

#include "frit/ops/functional.hpp"
#include "kernel/heavy.hpp"
#include "ops/record.hpp"

// What convolution and pooling share.
namespace frit::ops {

inline kernel::Window::Pair pair_of(Size2d size) { return {size.height, size.width}; }

// Raises unless `x` is a floating-point image or a batch of them.
void check_images(std::string_view op, const Tensor& x);

// Raises unless sizes, strides and dilations are positive and the padding is not negative.
void check_window(std::string_view op, const kernel::Window& window);

// The shape of `images` with the height and width that the window's places make.
Shape slid_shape(std::string_view op, const Shape& images, const kernel::Window& window);

// A window as a node's leading attributes.
inline constexpr std::size_t window_attributes = 10;
Shape to_attributes(const kernel::Window& window);
kernel::Window window_of(const graph::Attributes& attributes);

}  // namespace frit::ops
