#include <cmath>

#include "frit/special.hpp"
#include "special/coefficients.hpp"
#include "special/function.hpp"

namespace frit::special {
namespace {

// The power series serve between these.
constexpr double waves_below = -2.5;
constexpr double decay_from = 1;
constexpr double growth_from = 7.25;
// Here Ai has vanished and Bi has overflowed.
constexpr double beyond_range = 120;

// 2/3 x^(3/2) as an exact part and a small rest, since its rounding would be the result's relative error.
struct Phase {
  explicit Phase(const Expr& x) {
    const double unit = x.by_width(3.0 / 32, 3.0 / 1024);
    const Expr root = sqrt(x);
    const Expr count = round(root * (1 / unit));
    const Expr coarse = rounded(count * unit);
    exact = rounded(count * count * count * (2 * unit * unit * unit / 3));
    rest = 2.0 / 3 * rounded(x - coarse * coarse) * (root + coarse * coarse / (root + coarse));
  }

  Expr exact = 0;
  Expr rest = 0;
};

// The solution of y'' = x y, or its derivative, with this value and slope at 0.
Expr power_solution(int order, double value, double slope, const Expr& x, double reach) {
  const auto series = [&](double offset) {
    return power_series(x * x * x, reach * reach * reach,
                        [offset](double k) { return 1 / (3 * k * (3 * k + offset)); });
  };
  return order == 0 ? value * series(-1) + slope * x * series(1) : value / 2 * x * x * series(2) + slope * series(-2);
}

// Ai or Bi, or for `order` 1 its derivative.
Expr airy_of(bool is_bi, int order, const Expr& x) {
  const double value = 1 / (std::cbrt(9.0) * std::tgamma(2.0 / 3));
  const double slope = 1 / (std::cbrt(3.0) * std::tgamma(1.0 / 3));
  constexpr double sqrt3 = std::numbers::sqrt3;
  const Expr near = is_bi ? power_solution(order, sqrt3 * value, sqrt3 * slope, x, growth_from)
                          : power_solution(order, value, -slope, x, -waves_below);

  const Expr size = maximum(abs(minimum(x, beyond_range)), decay_from);
  const Phase phase(size);
  const Expr inverse_root = 1 / sqrt(size);
  const Expr scale = sqrt(order == 0 ? inverse_root : sqrt(size));

  const Expr t = inverse_root / size;
  const Pair amplitude =
      order == 0 ? Pair{fits::airy0_real(t), fits::airy0_imag(t)} : Pair{fits::airy1_real(t), fits::airy1_imag(t)};
  const Pair wave = amplitude * (turn(phase.exact) * turn(phase.rest));

  const Fit& fit = is_bi ? (order == 0 ? fits::bi_far : fits::bip_far) : (order == 0 ? fits::ai_far : fits::aip_far);
  const Expr sign = where(x < 0, 0, is_bi ? 1 : -1);
  const Expr half = exp(0.5 * sign * phase.exact);  // The whole would overflow before the result does.
  const Expr far = rounded(fit(inverse_root) * scale * exp(sign * phase.rest) * half) * half;

  const Expr right = where(x < (is_bi ? growth_from : decay_from), near, far);
  const Expr result = where(x < waves_below, scale * (is_bi ? wave.real : wave.imag), right);
  return where(x == inf, not_a_number, result).with_slope(x, [=] {
    return order == 0 ? airy_of(is_bi, 1, x) : x * airy_of(is_bi, 0, x);
  });
}

template <bool is_bi, int order>
Tensor part(const Tensor& x) {
  static const Function function("airy", 1, [](const Exprs& at) { return airy_of(is_bi, order, at[0]); });
  return function(x);
}

}  // namespace

Airy airy(const Tensor& x) {
  return {.ai = part<false, 0>(x), .aip = part<false, 1>(x), .bi = part<true, 0>(x), .bip = part<true, 1>(x)};
}

}  // namespace frit::special
