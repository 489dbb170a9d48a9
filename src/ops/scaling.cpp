#include "ops/scaling.hpp"

#include "core/dtype.hpp"
#include "ops/axes.hpp"
#include "ops/formula_op.hpp"
#include "ops/tracer.hpp"

namespace frit::ops {

// Blue's algorithm: the large and the small elements have sums of their own, which count only if the plain one fails.
ScaledSquares sum_of_squares(const Tensor& x, const Axes& axes, bool keepdims) {
  using enum kernel::Accepts;
  static const FormulaOp of_large("norm", Floats, "x, least, scale", "t = where(abs(x) > least, x * scale, 0); t * t",
                                  {"where(abs(x) > least, 2 * (g * (x * scale)) * scale, 0)"});
  static const FormulaOp of_small("norm", Floats, "x, most, scale", "t = where(abs(x) < most, x, 0) * scale; t * t",
                                  {"2 * (g * (where(abs(x) < most, x, 0) * scale)) * scale"});
  const auto total = [&](const auto& squared) {
    return sum(is_complex(x.dtype()) ? squared(real(x)) + squared(imag(x)) : squared(x), axes, {keepdims});
  };
  const Tensor plain = total([](const Tensor& part) { return square(part); });
  const Tensor one = ones_like(plain);
  if (is_tracing()) return {plain, one};
  const bool is_double = plain.dtype() == float64;
  const double least = is_double ? 0x1p400 : 0x1p30;
  const double shrink = is_double ? 0x1p-600 : 0x1p-75;
  const double most = is_double ? 0x1p-450 : 0x1p-40;
  const double grow = is_double ? 0x1p600 : 0x1p90;
  const Tensor large = total([&](const Tensor& part) { return of_large(part, least, shrink); });
  const Tensor small = total([&](const Tensor& part) { return of_small(part, 2 * most, grow); });
  const Tensor overflows = isinf(plain);
  const Tensor vanishes = plain < most * most;
  return {where(overflows, large, where(vanishes, small, plain)),
          where(overflows, 1 / shrink, where(vanishes, 1 / grow, one))};
}

Tensor largest_magnitude(const Tensor& x, const Axes& axes) {
  if (x.numel() == 0 || is_tracing()) return ones({}, beside(x, component(x.dtype())));
  const Tensor value = x.detach();
  const Tensor largest =
      max(is_complex(x.dtype()) ? maximum(abs(real(value)), abs(imag(value))) : abs(value), axes, {true});
  return where(isfinite(largest) & (largest > 0), largest, 1);
}

Tensor power_of_two_below(const Tensor& size) {
  if (is_tracing()) return ones_like(size);
  const bool is_double = size.dtype() == float64;
  const Tensor bounded = is_double ? clip(size, 0x1p-1000, 0x1p1000) : clip(size, 0x1p-120, 0x1p120);
  const std::int64_t exponent_bits = is_double ? std::int64_t{0x7ff} << 52 : 0x7f800000;
  return bitcast(bitcast(bounded, is_double ? int64 : int32) & exponent_bits, size.dtype());
}

}  // namespace frit::ops
