#pragma once

#include "frit/ops.hpp"

// Keeps squares and powers from overflowing, or vanishing, where the result does not. An exported graph goes without.
namespace frit::ops {

// The sum of the squared magnitudes is `total * unit * unit`.
struct ScaledSquares {
  Tensor total, unit;
};

// For 32 and 64 bits.
ScaledSquares sum_of_squares(const Tensor& x, const Axes& axes, bool keepdims);

// The largest magnitude along `axes`, which stay with size 1, off the tape. It is 1 where it would be 0 or not finite.
Tensor largest_magnitude(const Tensor& x, const Axes& axes);

// The power of two at or below `size`, by which a division is exact.
Tensor power_of_two_below(const Tensor& size);

inline Tensor unit_of(const Tensor& x, const Axes& axes) { return power_of_two_below(largest_magnitude(x, axes)); }

}  // namespace frit::ops
