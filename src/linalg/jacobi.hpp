#pragma once

#include "linalg/routines.hpp"

// What comes before and after Jacobi's rotations. No matrix is empty or on the tape.
namespace frit::linalg::factoring {

// For each matrix, a power of two near its largest element. Divided by that, its squares stay in range.
Tensor scale_of(const Tensor& a);

EigOutcome eigh_by_rotations(const Tensor& a, bool vectors);
// Takes out the rounding that many rotations have left in the factors of `a`, which is not wide.
SvdOutcome polished(const Tensor& a, const SvdOutcome& rough);
// For matrices that are not wide.
SvdOutcome svd_by_rotations(const Tensor& a, bool vectors, bool full);

}  // namespace frit::linalg::factoring
