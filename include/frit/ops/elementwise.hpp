#pragma once

#include <optional>

#include "frit/tensor.hpp"

// Element-wise operations. Their operands broadcast and promote, and functions of real numbers turn integers to
// float32.
namespace frit {

/// a + b.
FRIT_API Tensor add(const Operand& a, const Operand& b);
/// a - b.
FRIT_API Tensor subtract(const Operand& a, const Operand& b);
/// a * b.
FRIT_API Tensor multiply(const Operand& a, const Operand& b);
/// a / b, in floating point.
FRIT_API Tensor divide(const Operand& a, const Operand& b);
/// a / b, rounded towards minus infinity. An integer divided by zero gives zero.
FRIT_API Tensor floor_divide(const Operand& a, const Operand& b);
/// What `floor_divide` leaves; it has the sign of `b`.
FRIT_API Tensor remainder(const Operand& a, const Operand& b);
/// `a` to the power `b`.
FRIT_API Tensor pow(const Operand& a, const Operand& b);
/// The larger operand, or NaN if either is.
FRIT_API Tensor maximum(const Operand& a, const Operand& b);
/// The smaller operand, or NaN if either is.
FRIT_API Tensor minimum(const Operand& a, const Operand& b);
/// The angle of the point (b, a).
FRIT_API Tensor atan2(const Operand& a, const Operand& b);
/// The magnitude of `a` with the sign of `b`.
FRIT_API Tensor copysign(const Operand& a, const Operand& b);

/// sqrt(a * a + b * b), without overflow on the way.
FRIT_API Tensor hypot(const Operand& a, const Operand& b);
/// log(exp(a) + exp(b)), without overflow on the way.
FRIT_API Tensor logaddexp(const Operand& a, const Operand& b);
/// The neighbour of `a` in the direction of `b`.
FRIT_API Tensor nextafter(const Operand& a, const Operand& b);

/// a == b.
FRIT_API Tensor equal(const Operand& a, const Operand& b);
/// a != b.
FRIT_API Tensor not_equal(const Operand& a, const Operand& b);
/// a < b.
FRIT_API Tensor less(const Operand& a, const Operand& b);
/// a <= b.
FRIT_API Tensor less_equal(const Operand& a, const Operand& b);
/// a > b.
FRIT_API Tensor greater(const Operand& a, const Operand& b);
/// a >= b.
FRIT_API Tensor greater_equal(const Operand& a, const Operand& b);

/// Whether both are non-zero.
FRIT_API Tensor logical_and(const Operand& a, const Operand& b);
/// Whether either is non-zero.
FRIT_API Tensor logical_or(const Operand& a, const Operand& b);
/// Whether exactly one is non-zero.
FRIT_API Tensor logical_xor(const Operand& a, const Operand& b);
/// Whether `x` is zero.
FRIT_API Tensor logical_not(const Tensor& x);
/// a & b.
FRIT_API Tensor bitwise_and(const Operand& a, const Operand& b);
/// a | b.
FRIT_API Tensor bitwise_or(const Operand& a, const Operand& b);
/// a ^ b.
FRIT_API Tensor bitwise_xor(const Operand& a, const Operand& b);
/// ~x; for bool, its negation.
FRIT_API Tensor bitwise_invert(const Tensor& x);
/// a << b.
FRIT_API Tensor bitwise_left_shift(const Operand& a, const Operand& b);
/// a >> b, keeping the sign.
FRIT_API Tensor bitwise_right_shift(const Operand& a, const Operand& b);

/// `a` where the bool `condition` holds, otherwise `b`.
FRIT_API Tensor where(const Tensor& condition, const Operand& a, const Operand& b);
/// `x` limited to [low, high]. Either bound may be `std::nullopt`.
FRIT_API Tensor clip(const Tensor& x, const std::optional<Operand>& low,
                     const std::optional<Operand>& high = std::nullopt);

/// -x.
FRIT_API Tensor negative(const Tensor& x);
/// The magnitude.
FRIT_API Tensor abs(const Tensor& x);
/// -1, 0 or 1; NaN stays.
FRIT_API Tensor sign(const Tensor& x);
/// x * x.
FRIT_API Tensor square(const Tensor& x);
/// 1 / x.
FRIT_API Tensor reciprocal(const Tensor& x);
/// Rounds down.
FRIT_API Tensor floor(const Tensor& x);
/// Rounds up.
FRIT_API Tensor ceil(const Tensor& x);
/// Rounds to the nearest integer, ties to even.
FRIT_API Tensor round(const Tensor& x);
/// Rounds towards zero.
FRIT_API Tensor trunc(const Tensor& x);
/// The square root.
FRIT_API Tensor sqrt(const Tensor& x);
/// The cube root.
FRIT_API Tensor cbrt(const Tensor& x);
/// 2 to the power `x`.
FRIT_API Tensor exp2(const Tensor& x);
/// 1 / sqrt(x).
FRIT_API Tensor rsqrt(const Tensor& x);
/// e to the power `x`.
FRIT_API Tensor exp(const Tensor& x);
/// exp(x) - 1, accurate near zero.
FRIT_API Tensor expm1(const Tensor& x);
/// The natural logarithm.
FRIT_API Tensor log(const Tensor& x);
/// The logarithm to base 2.
FRIT_API Tensor log2(const Tensor& x);
/// The logarithm to base 10.
FRIT_API Tensor log10(const Tensor& x);
/// log(1 + x), accurate near zero.
FRIT_API Tensor log1p(const Tensor& x);
/// The sine.
FRIT_API Tensor sin(const Tensor& x);
/// The cosine.
FRIT_API Tensor cos(const Tensor& x);
/// The tangent.
FRIT_API Tensor tan(const Tensor& x);
/// The inverse sine.
FRIT_API Tensor asin(const Tensor& x);
/// The inverse cosine.
FRIT_API Tensor acos(const Tensor& x);
/// The inverse tangent.
FRIT_API Tensor atan(const Tensor& x);
/// The hyperbolic sine.
FRIT_API Tensor sinh(const Tensor& x);
/// The hyperbolic cosine.
FRIT_API Tensor cosh(const Tensor& x);
/// The hyperbolic tangent.
FRIT_API Tensor tanh(const Tensor& x);
/// The inverse hyperbolic sine.
FRIT_API Tensor asinh(const Tensor& x);
/// The inverse hyperbolic cosine.
FRIT_API Tensor acosh(const Tensor& x);
/// The inverse hyperbolic tangent.
FRIT_API Tensor atanh(const Tensor& x);
/// The error function.
FRIT_API Tensor erf(const Tensor& x);
/// Whether `x` is NaN.
FRIT_API Tensor isnan(const Tensor& x);
/// Whether `x` is infinite.
FRIT_API Tensor isinf(const Tensor& x);
/// Whether `x` is neither infinite nor NaN.
FRIT_API Tensor isfinite(const Tensor& x);

/// Whether the sign bit is set.
FRIT_API Tensor signbit(const Tensor& x);

struct NanToNumOptions {
  double nan = 0;
  std::optional<double> posinf = {};  ///< By default the dtype's largest number.
  std::optional<double> neginf = {};  ///< By default its lowest.
};
/// `x` with numbers in place of NaN and the infinities.
FRIT_API Tensor nan_to_num(const Tensor& x, const NanToNumOptions& options = {});

struct IsCloseOptions {
  double rtol = 1e-5;
  double atol = 1e-8;
  bool equal_nan = false;
};
/// Whether |a - b| <= atol + rtol * |b|. An infinity is close only to itself.
FRIT_API Tensor isclose(const Operand& a, const Operand& b, const IsCloseOptions& options = {});

/// The stored bits of `x` as another real dtype of the same size. It has no gradient.
FRIT_API Tensor bitcast(const Tensor& x, DType dtype);

inline Tensor operator+(const Operand& a, const Operand& b) { return add(a, b); }
inline Tensor operator-(const Operand& a, const Operand& b) { return subtract(a, b); }
inline Tensor operator*(const Operand& a, const Operand& b) { return multiply(a, b); }
inline Tensor operator/(const Operand& a, const Operand& b) { return divide(a, b); }
inline Tensor operator%(const Operand& a, const Operand& b) { return remainder(a, b); }
inline Tensor operator==(const Operand& a, const Operand& b) { return equal(a, b); }
inline Tensor operator!=(const Operand& a, const Operand& b) { return not_equal(a, b); }
inline Tensor operator<(const Operand& a, const Operand& b) { return less(a, b); }
inline Tensor operator<=(const Operand& a, const Operand& b) { return less_equal(a, b); }
inline Tensor operator>(const Operand& a, const Operand& b) { return greater(a, b); }
inline Tensor operator>=(const Operand& a, const Operand& b) { return greater_equal(a, b); }
inline Tensor operator&(const Operand& a, const Operand& b) { return bitwise_and(a, b); }
inline Tensor operator|(const Operand& a, const Operand& b) { return bitwise_or(a, b); }
inline Tensor operator^(const Operand& a, const Operand& b) { return bitwise_xor(a, b); }
inline Tensor operator-(const Tensor& x) { return negative(x); }
inline Tensor operator~(const Tensor& x) { return bitwise_invert(x); }

}  // namespace frit
