#pragma once

#include "frit/tensor.hpp"

// The gradient of a real result by a complex tensor is that by its real part, plus i times that by its imaginary part.
namespace frit {

/// The complex tensor with these parts, which broadcast; `complex` in Python.
FRIT_API Tensor make_complex(const Tensor& real, const Tensor& imag);
/// The real part. A real tensor stays.
FRIT_API Tensor real(const Tensor& x);
/// The imaginary part; zeros for a real tensor.
FRIT_API Tensor imag(const Tensor& x);
/// The complex conjugate. A real tensor stays.
FRIT_API Tensor conj(const Tensor& x);
/// The angle from the positive real axis, in [-pi, pi].
FRIT_API Tensor angle(const Tensor& x);

}  // namespace frit
