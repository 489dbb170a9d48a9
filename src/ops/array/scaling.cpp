#include "ops/array/scaling.hpp"

#include "core/dtype.hpp"
#include "kernel/backend.hpp"
#include "ops/recording/axes.hpp"
#include "ops/recording/formula_op.hpp"
#include "ops/recording/tracer.hpp"

namespace frit::ops {

namespace {

template <class Squared>
Tensor total_of(const Tensor& x, const Axes& axes, bool keepdims, const Squared& squared) {
  return sum(is_complex(x.dtype()) ? squared(real(x)) + squared(imag(x)) : squared(x), axes, {keepdims});
}

Tensor plain_total(const Tensor& x, const Axes& axes, bool keepdims) {
  return total_of(x, axes, keepdims, [](const Tensor& part) { return square(part); });
}

// Blue's algorithm: the large and the small elements have sums of their own, which count only if the plain one fails.
ScaledSquares in_three_sums(const Tensor& x, const Axes& axes, bool keepdims) {
  using enum kernel::Accepts;
  static const FormulaOp of_large("norm", Floats, "x, least, scale", "t = where(abs(x) > least, x * scale, 0); t * t",
                                  {"where(abs(x) > least, 2 * (g * (x * scale)) * scale, 0)"});
  static const FormulaOp of_small("norm", Floats, "x, most, scale", "t = where(abs(x) < most, x, 0) * scale; t * t",
                                  {"2 * (g * (where(abs(x) < most, x, 0) * scale)) * scale"});
  const Tensor plain = plain_total(x, axes, keepdims);
  const SquareRange range = square_range(plain.dtype());
  const Tensor large =
      total_of(x, axes, keepdims, [&](const Tensor& part) { return of_large(part, range.least, range.shrink); });
  const Tensor small =
      total_of(x, axes, keepdims, [&](const Tensor& part) { return of_small(part, 2 * range.most, range.grow); });
  const Tensor overflows = isinf(plain);
  const Tensor vanishes = plain < range.most * range.most;
  return {where(overflows, large, where(vanishes, small, plain)),
          where(overflows, 1 / range.shrink, where(vanishes, 1 / range.grow, ones_like(plain)))};
}

ScaledSquares in_float64(const Tensor& x, const Axes& axes, bool keepdims) {
  const SquareRange range = square_range(float32);
  const Tensor total = total_of(x, axes, keepdims, [](const Tensor& part) { return square(part.to(float64)); });
  const Tensor unit = where(total > 0x1p120, 1 / range.shrink,
                            where(total < range.most * range.most, 1 / range.grow, ones_like(total)));
  return {(total / (unit * unit)).to(float32), unit.to(float32)};
}

ScaledSquares in_two_passes(const Tensor& x, const Axes& axes, bool keepdims) {
  const Tensor unit = unit_of(x, axes);
  const Tensor total = plain_total(x * (1 / unit), axes, keepdims);
  return {total, unit.ndim() == 0 ? unit : reshape(unit, total.shape())};
}

Tensor one_beside(const Tensor& x) { return ones({}, beside(x, component(x.dtype()))); }

}  // namespace

// A GPU waits for memory, so it reads once. The host waits for arithmetic, and has fast float64.
ScaledSquares sum_of_squares(const Tensor& x, const Axes& axes, bool keepdims) {
  return decomposed_in_traces([&] { return ScaledSquares{plain_total(x, axes, keepdims), one_beside(x)}; },
                              [&] {
                                if (!kernel::capabilities(x.device()).has_fast_float64)
                                  return in_three_sums(x, axes, keepdims);
                                return component(x.dtype()) == float64 ? in_two_passes(x, axes, keepdims)
                                                                       : in_float64(x, axes, keepdims);
                              });
}

Tensor largest_magnitude(const Tensor& x, const Axes& axes) {
  if (x.numel() == 0) return one_beside(x);
  return decomposed_in_traces(
      [&] { return one_beside(x); },
      [&] {
        const Tensor value = x.detach();
        const Tensor largest =
            max(is_complex(x.dtype()) ? maximum(abs(real(value)), abs(imag(value))) : abs(value), axes, {true});
        return where(isfinite(largest) & (largest > 0), largest, 1);
      });
}

Tensor power_of_two_below(const Tensor& size) {
  return decomposed_in_traces(
      [&] { return ones_like(size); },
      [&] {
        const bool is_double = size.dtype() == float64;
        const Tensor bounded = is_double ? clip(size, 0x1p-1000, 0x1p1000) : clip(size, 0x1p-120, 0x1p120);
        const std::int64_t exponent_bits = is_double ? std::int64_t{0x7ff} << 52 : 0x7f800000;
        return bitcast(bitcast(bounded, is_double ? int64 : int32) & exponent_bits, size.dtype());
      });
}

}  // namespace frit::ops
