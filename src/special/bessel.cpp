#include "frit/special.hpp"
#include "special/coefficients.hpp"
#include "special/function.hpp"

namespace frit::special {
namespace {

// Where the forms for large arguments take over.
constexpr double waves_from = 4;
constexpr double growth_from = 8;
constexpr double decay_from = 2;

// J + i Y, from `waves_from` on. The phase's offset is in the amplitude, so x reaches sin and cos unrounded.
Pair hankel(int order, const Expr& x) {
  const Expr t = 1 / maximum(x, waves_from);
  const Pair amplitude = order == 0 ? Pair{fits::bessel0_real(t), fits::bessel0_imag(t)}
                                    : Pair{fits::bessel1_real(t), fits::bessel1_imag(t)};
  const Pair wave = amplitude * turn(x);
  return {wave.real / sqrt(x), wave.imag / sqrt(x)};
}

Expr j0_near(const Expr& x) { return 1 + x * x * fits::j0_near(x * x); }

Expr j1_of(const Expr& x);

Expr j0_of(const Expr& x) {
  return where(abs(x) < waves_from, j0_near(x), hankel(0, abs(x)).real).with_slope(x, [x] { return -j1_of(x); });
}

Expr j1_of(const Expr& x) {
  const Expr is_near = abs(x) < waves_from;
  const Expr near_ratio = fits::j1_near(x * x);
  return where(is_near, x * near_ratio, copysign(1, x) * hankel(1, abs(x)).real).with_slope(x, [=] {
    return j0_of(x) - where(is_near, near_ratio, j1_of(x) / x);
  });
}

Expr y1_of(const Expr& x);

Expr y0_of(const Expr& x) {
  const Expr near = 2 / pi * log(x) * j0_near(x) + fits::y0_near(x * x);
  return where(x < waves_from, near, hankel(0, x).imag).with_slope(x, [x] { return -y1_of(x); });
}

Expr y1_of(const Expr& x) {
  const Expr near = x * (2 / pi * log(x) * fits::j1_near(x * x) + fits::y1_near(x * x)) - 2 / pi / x;
  return where(x == 0, -inf, where(x < waves_from, near, hankel(1, x).imag)).with_slope(x, [x] {
    return where(x == 0, inf, y0_of(x) - y1_of(x) / x);
  });
}

// I0(x), or I1(x) / x, for |x| up to `reach`.
Expr growing_series(int order, const Expr& x, double reach) {
  const Expr sum = power_series(x * x, reach * reach, [order](double k) { return 0.25 / (k * (k + order)); });
  return (order == 0 ? 1 : 0.5) * sum;
}

// In two halves, since exp(x) overflows before the result does.
Expr growing(const Fit& amplitude, const Expr& x) {
  const Expr size = maximum(abs(x), growth_from);
  const Expr half = exp(0.5 * size);
  return rounded(amplitude(1 / size) / sqrt(size) * half) * half;
}

Expr i1_of(const Expr& x);

Expr i0_of(const Expr& x) {
  return where(abs(x) < growth_from, growing_series(0, x, growth_from), growing(fits::i0_far, x)).with_slope(x, [x] {
    return i1_of(x);
  });
}

Expr i1_of(const Expr& x) {
  const Expr is_near = abs(x) < growth_from;
  const Expr near_ratio = growing_series(1, x, growth_from);
  return where(is_near, x * near_ratio, copysign(growing(fits::i1_far, x), x)).with_slope(x, [=] {
    const Expr even = i0_of(x);
    return where(even == inf, inf, even - where(is_near, near_ratio, i1_of(x) / x));
  });
}

Expr decaying(const Fit& amplitude, const Expr& x) {
  const Expr size = maximum(x, decay_from);
  return amplitude(1 / size) / sqrt(size) * exp(-size);
}

Expr k1_of(const Expr& x);

Expr k0_of(const Expr& x) {
  const Expr near = fits::k0_near(x * x) - log(0.5 * x) * growing_series(0, x, decay_from);
  return where(x < decay_from, near, decaying(fits::k0_far, x)).with_slope(x, [x] { return -k1_of(x); });
}

Expr k1_of(const Expr& x) {
  const Expr near = fits::k1_near(x * x) / x + log(0.5 * x) * x * growing_series(1, x, decay_from);
  return where(x == 0, inf, where(x < decay_from, near, decaying(fits::k1_far, x))).with_slope(x, [x] {
    return -k0_of(x) - k1_of(x) / abs(x);
  });
}

}  // namespace

#define FRIT_UNARY(name)                              \
  Tensor name(const Tensor& x) {                      \
    static const Function function(#name, name##_of); \
    return function(x);                               \
  }

FRIT_UNARY(j0)
FRIT_UNARY(j1)
FRIT_UNARY(y0)
FRIT_UNARY(y1)
FRIT_UNARY(i0)
FRIT_UNARY(i1)
FRIT_UNARY(k0)
FRIT_UNARY(k1)

}  // namespace frit::special
