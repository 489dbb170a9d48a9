#include "special/gamma.hpp"

#include <cmath>

#include "frit/special.hpp"
#include "special/coefficients.hpp"
#include "special/function.hpp"

namespace frit::special {
namespace {

// What Stirling's formula lacks of gammaln(x), for x from 2 on.
Expr stirling_error(const Expr& x) {
  const Expr inverse = 1 / x;
  return inverse * fits::stirling(inverse * inverse);
}

Expr log_gamma_of_large(const Expr& x) {
  return (x - 0.5) * (log(x) - 1) + (stirling_error(x) + (0.5 * std::log(2 * pi) - 0.5));
}

Expr is_pole(const Expr& x) { return (x <= 0) & (floor(x) == x); }

// Its derivatives are as accurate as it is, so they need no formulas of their own.
Expr digamma_of(const Expr& x) {
  // The Bernoulli numbers B(2 k) / (2 k), from k = 1.
  static constexpr std::array series{1.0 / 12,  -1.0 / 120,     1.0 / 252, -1.0 / 240,
                                     1.0 / 132, -691.0 / 32760, 1.0 / 12,  -3617.0 / 8160};
  const int shift = x.by_width(5, 10);
  const Expr positive = where(x < 0, 1 - x, x);
  const Expr inverse = 1 / (positive + shift);
  const Expr square = inverse * inverse;
  Expr rest = square * horner(square, std::span(series).first(x.by_width(4, 8))) + 0.5 * inverse;
  for (int k = shift - 1; k > 0; --k) rest = rest + 1 / (positive + k);
  const Expr value = log(positive + shift) - rest - 1 / positive;
  const Expr angle = pi * fraction(x);
  return where(x < 0, where(is_pole(x), not_a_number, value - pi * cos(angle) / sin(angle)), value);
}

// A product keeps factorials exact. It also covers all of float32, which has too few digits for exp(gammaln(x)).
Expr gamma_of(const Expr& x) {
  const int edge = x.by_width(36, 24);
  const Expr size = abs(x);
  const Expr bounded = minimum(size, edge - 0.5);
  Expr raised = 1 / (1 + reciprocal_gamma_excess(bounded - floor(bounded)));  // Of 1 + size, where that is below 2.
  for (int k = 1; k < edge - 1; ++k) raised = raised * maximum(bounded - k, 1);
  if (x.by_width(false, true)) raised = where(size == bounded, raised, exp(log_gamma_of_large(maximum(size, 2))));
  const Expr reflected = where(is_pole(x), not_a_number, pi / (sin_pi(x) * maximum(size, 1)) / raised);
  return where(x < 0, reflected, raised / minimum(x, 1)).with_slope(x, [x] { return gamma_of(x) * digamma_of(x); });
}

// factor * exp(exponent).
struct Scaled {
  Expr factor;
  Expr exponent;
};

// For 0 < p <= q.
Scaled ordered_beta(const Expr& p, const Expr& q) {
  const Expr sum = p + q;
  return {peak_density(sum) / peak_density(q) / peak_density(p),
          p * log(maximum(p / sum, p.smallest_normal())) - q * log1p(p / q)};
}

// Reflection turns negative arguments into one beta function of positive ones, or into its reciprocal.
Scaled signed_beta(const Expr& a, const Expr& b) {
  const Expr p = minimum(a, b);
  const Expr q = maximum(a, b);
  const Expr sum = p + q;
  const Expr u = where(p > 0, p, where((q > 0) & (sum <= 0), 1 - sum, 1 - p));
  const Expr v = where(q <= 0, 1 - q, where((p <= 0) & (sum > 0), sum, q));
  const Scaled inner = ordered_beta(minimum(u, v), maximum(u, v));

  const Expr sine = sin(pi * fraction(p));
  const Expr sines = sin_pi(fraction(p) + fraction(q)) / sine;
  const Expr poles_cancel = is_pole(p) & (q > 0) & (floor(q) == q) & (sum <= 0);
  const Expr direct = where(p > 0, 1, parity(q) * where(poles_cancel, 1, sines));
  const Expr inverse = pi * where(q > 0, parity(p) / (sine * q), sines / (sin(pi * fraction(q)) * (1 - sum)));
  const Expr is_inverse = (p <= 0) & ((q <= 0) | (sum > 0));
  const Expr factor = where(is_inverse, inverse / inner.factor, direct * inner.factor);

  const Expr is_infinite = (is_pole(p) | is_pole(q)) & ((poles_cancel == 0) | (p == -inf));
  const Expr is_limit = (q == inf) & (p < inf);
  const Expr limit = where(p > 0, 0, copysign(inf, sin_pi(p)));
  return {where(is_infinite, inf, where(is_limit, limit, factor)),
          where(is_infinite | is_limit, 0, where(is_inverse, -inner.exponent, inner.exponent))};
}

Expr betaln_of(const Expr& a, const Expr& b) {
  const Scaled value = signed_beta(a, b);
  return (log(abs(value.factor)) + value.exponent)
      .with_slope(a, [a, b] { return digamma_of(a) - digamma_of(a + b); })
      .with_slope(b, [a, b] { return digamma_of(b) - digamma_of(a + b); });
}

Expr beta_of(const Expr& a, const Expr& b) {
  const Scaled value = signed_beta(a, b);
  const Expr half = exp(0.5 * value.exponent);  // The whole may leave the range before the result does.
  return (value.factor * half * half)
      .with_slope(a, [a, b] { return beta_of(a, b) * (digamma_of(a) - digamma_of(a + b)); })
      .with_slope(b, [a, b] { return beta_of(a, b) * (digamma_of(b) - digamma_of(a + b)); });
}

}  // namespace

Expr reciprocal_gamma_excess(const Expr& t) { return t * (t - 1) * fits::gamma_near(t); }

Expr peak_density(const Expr& a) {
  const Expr small = minimum(a, 2);
  const Expr large = maximum(a, 2);
  return where(a < 2, small * (1 + reciprocal_gamma_excess(small)), sqrt(large * (0.5 / pi))) *
         exp(where(a < 2, small * (log(small) - 1), -stirling_error(large)));
}

Expr log_gamma(const Expr& x) {
  const Expr size = abs(x);
  const Expr near = 0 - log1p(reciprocal_gamma_excess(where(size < 1, size, minimum(size, 3) - 1)));
  const Expr raised = where(size < 3, near, log_gamma_of_large(maximum(size, 3)));  // Of 1 + size, if that is below 2.
  const Expr logarithm = log(where(x < 0, abs(sin_pi(x)) * maximum(size, 1) / pi, minimum(size, 1)));
  return where(size == inf, x, where(x < 0, -raised, raised) - logarithm).with_slope(x, [x] { return digamma_of(x); });
}

// Stirling's formula at q + 2 and at q + 2 + p, subtracted term by term.
Expr log_leading_term(const Expr& p, const Expr& q, const Expr& x) {
  const Expr shifted = q + 2;
  const Expr from = 1 / shifted;
  const Expr to = 1 / (shifted + p);
  const Expr chord = fits::stirling(from * from) + to * (from + to) * fits::stirling.chord(from * from, to * to);
  const Expr shift = log1p(p / q) + log1p(p / (q + 1));
  return p * (log(x * (shifted + p)) - 1 - from * to * chord) + (shifted - 0.5) * log1p(p * from) - shift +
         log1p(reciprocal_gamma_excess(p));
}

Expr log_beta(const Expr& a, const Expr& b) {
  const Scaled value = ordered_beta(minimum(a, b), maximum(a, b));
  return log(value.factor) + value.exponent;
}

Tensor gamma(const Tensor& x) {
  static const Function function("gamma", gamma_of);
  return function(x);
}

Tensor gammaln(const Tensor& x) {
  static const Function function("gammaln", log_gamma);
  return function(x);
}

Tensor digamma(const Tensor& x) {
  static const Function function("digamma", digamma_of);
  return function(x);
}

Tensor beta(const Operand& a, const Operand& b) {
  static const Function function("beta", beta_of);
  return function(a, b);
}

Tensor betaln(const Operand& a, const Operand& b) {
  static const Function function("betaln", betaln_of);
  return function(a, b);
}

}  // namespace frit::special
