#pragma once

#include "frit/tensor.hpp"

// As in NumPy, a polynomial's coefficients lie along the first axis, the highest power first. So do its roots. Further
// axes are a batch, and broadcast.
namespace frit::special {

/// The polynomial's values at `x`, by Horner's rule. Each `p[k]` broadcasts against `x`.
FRIT_API Tensor polyval(const Tensor& p, const Operand& x);
/// The product of two polynomials. Leading zeros stay.
FRIT_API Tensor polymul(const Tensor& a, const Tensor& b);
/// The roots, always complex and in no order, found on the CPU. Leading zeros that the whole batch has are ignored.
FRIT_API Tensor roots(const Tensor& p);
/// The polynomial with these roots whose first coefficient is 1.
FRIT_API Tensor from_roots(const Tensor& zeros);
/// `from_roots` of a vector, or the characteristic polynomials of the square matrices in the last two axes.
FRIT_API Tensor poly(const Tensor& x);

}  // namespace frit::special
