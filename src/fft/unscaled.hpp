#pragma once

#include "frit/tensor.hpp"

// Transforms without their factor, on tensors that are not empty. Axes are distinct and not negative.
namespace frit::fft::unscaled {

Tensor complex_to_complex(const Tensor& x, const Shape& axes, bool inverse);
// The last of the axes is halved.
Tensor real_to_complex(const Tensor& x, const Shape& axes);
// `x` has length / 2 + 1 terms along the axis. The imaginary parts of those that mirror themselves are ignored.
Tensor complex_to_real(const Tensor& x, std::int64_t axis, std::int64_t length);

// `x`, cut or padded with zeros at the end of an axis.
Tensor resized(const Tensor& x, std::int64_t axis, std::int64_t length);

}  // namespace frit::fft::unscaled
