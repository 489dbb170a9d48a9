#include "special/error_functions.hpp"

#include "frit/special.hpp"
#include "special/coefficients.hpp"
#include "special/function.hpp"

namespace frit::special {

Expr scaled_erfc(const Expr& x) { return 1 / (1 + x * fits::erfc_denominator(3 / (3 + x))); }

namespace {

using std::numbers::inv_sqrtpi;

// exp(-x^2). The square's large part is exact, since its rounding would be the result's relative error.
Expr gaussian(const Expr& x) {
  const Expr size = minimum(abs(x), 30);
  const Expr coarse = floor(size * 64) / 64;
  return (exp(-(coarse * coarse)) * exp((coarse - size) * (coarse + size))).with_slope(x, [x] {
    return -2 * x * gaussian(x);
  });
}

Expr erfc_of(const Expr& x) {
  const Expr tail = gaussian(x) * scaled_erfc(abs(x));
  return where(x < 0, 2 - tail, tail).with_slope(x, [x] { return -2 * inv_sqrtpi * gaussian(x); });
}

Expr erfinv_of(const Expr& y) {
  const Expr w = -log((1 - y) * (1 + y));
  const Expr ratio = where(w < fits::erfinv_centre.high, fits::erfinv_centre(w), fits::erfinv_tail(sqrt(w)));
  return (y * where(w == inf, inf, ratio)).with_slope(y, [y] {
    const Expr x = erfinv_of(y);
    return 0.5 / inv_sqrtpi * exp(x * x);
  });
}

// exp(i pi x^2 / 2). Whole turns leave each exact part of the square before they are added.
Pair chirp(const Expr& x) {
  const Expr size = minimum(abs(x), 0x1p54);  // From here on, every number is a multiple of 4.
  const Expr high = leading_half(size);
  const Expr low = size - high;
  const Expr turns =
      rounded(fraction(0.25 * high * high)) + rounded(fraction(0.5 * high * low)) + rounded(fraction(0.25 * low * low));
  const Pair value = turn(2 * pi * fraction(turns));
  return {value.real.with_slope(x, [x] { return -pi * x * chirp(x).imag; }),
          value.imag.with_slope(x, [x] { return pi * x * chirp(x).real; })};
}

// C + i S.
Pair fresnel_of(const Expr& x) {
  constexpr double edge = 1.5;
  const Expr square = x * x;
  const auto series = [&](double odd) {
    return power_series(square * square, edge * edge * edge * edge, [odd](double k) {
      const double n = 2 * k + odd;
      return -pi * pi / 4 * (2 * n - 3) / ((2 * n + 1) * n * (n - 1));
    });
  };
  const Expr t = 1 / maximum(square, edge * edge);
  const Pair wave = Pair{fits::fresnel_real(t), fits::fresnel_imag(t)} * chirp(x);
  const Expr is_near = abs(x) < edge;
  const Expr c = where(is_near, x * series(0), copysign(0.5, x) + wave.real / x);
  const Expr s = where(is_near, pi / 6 * x * square * series(1), copysign(0.5, x) + wave.imag / x);
  return {c.with_slope(x, [x] { return chirp(x).real; }), s.with_slope(x, [x] { return chirp(x).imag; })};
}

}  // namespace

Tensor erfc(const Tensor& x) {
  static const Function function("erfc", erfc_of);
  return function(x);
}

Tensor erfinv(const Tensor& y) {
  static const Function function("erfinv", erfinv_of);
  return function(y);
}

Fresnel fresnel(const Tensor& x) {
  static const Function s("fresnel", 1, [](const Exprs& at) { return fresnel_of(at[0]).imag; });
  static const Function c("fresnel", 1, [](const Exprs& at) { return fresnel_of(at[0]).real; });
  return {.s = s(x), .c = c(x)};
}

}  // namespace frit::special
