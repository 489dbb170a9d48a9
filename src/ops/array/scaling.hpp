#pragma once

#include "frit/ops.hpp"

// Keeps squares and powers from overflowing, or vanishing, where the result does not. An exported graph goes without.
namespace frit::ops {

// Elements above `least` are multiplied by `shrink` before they are squared, and those below `most` by `grow`.
struct SquareRange {
  double least, shrink, most, grow;
};

// For float32 or float64.
inline SquareRange square_range(DType dtype) {
  if (dtype == float64) return {0x1p400, 0x1p-600, 0x1p-450, 0x1p600};
  return {0x1p30, 0x1p-75, 0x1p-40, 0x1p90};
}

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
