#include "special/tails.hpp"

#include <cmath>
#include <optional>

#include "special/coefficients.hpp"
#include "special/error_functions.hpp"
#include "special/gamma.hpp"

namespace frit::special {
namespace {

// The regions, and the terms that their hardest points need.
struct Effort {
  double large;      // The least parameter for the uniform expansion.
  double near_zero;  // The continued fractions converge too slowly up to here, on the gamma distribution's scale.
  int uniform_order;
  int series_terms;
  int small_gamma_terms;
  int small_beta_terms;
  int fraction_levels;
};

Effort effort_for(const Expr& x) {
  return x.by_width(Effort{10, 1, 8, 25, 10, 20, 18}, Effort{20, 2, 18, 52, 23, 44, 38});
}

// The uniform expansion serves while the exponent is at most this share of the least parameter.
constexpr double uniform_reach = 0.18;

// a (r - 1 - log(r)) for the `ratio` r = 1 + gap / a.
struct Deviance {
  Deviance(const Expr& a, const Expr& gap, const Expr& ratio) {
    // With s = (r - 1) / (r + 1), log(r) is 2 atanh(s), whose first term cancels.
    const Expr inverse_mean = 1 / (a + 0.5 * gap);
    const Expr s = 0.5 * gap * inverse_mean;
    curvature = 0.5 * inverse_mean * (1 - a * inverse_mean * s * fits::atanh_rest(s * s));
    value = where(abs(s) < 0.5, gap * curvature * gap, gap - a * log(minimum(ratio, a.nearly_largest())));
  }

  Expr value = 0;
  Expr curvature = 0;  // value / gap^2, for r from 1/3 to 3.
};

// Temme's expansion of a tail, without its factor exp(-root^2). With z = sqrt(2) root, the tail is the normalized
// integral from z on of exp(-t^2 / 2) t / w(t), where w w' = t (1 + alpha w - beta w^2). That is integrated term by
// term. `spread` is 1 / sqrt(least parameter), `skew` is alpha / spread, and `share` is beta / spread^2, if not 0.
Expr uniform_expansion(const Expr& root, const Expr& spread, const Expr& skew, const std::optional<Expr>& share) {
  const int order = effort_for(root).uniform_order;
  const Expr square = skew * skew;
  Exprs powers{1};
  Exprs terms;
  std::span<const double> table = fits::uniform_expansion;
  for (int k = 0; k <= order; table = table.subspan(k++ / 2 + 1)) {
    Expr term = table[0];
    for (int j = 1; share && j <= k / 2; ++j) {
      if (j == std::ssize(powers)) powers.push_back(powers.back() * *share);
      term = term * square + table[j] * powers[j];
    }
    terms.push_back(k % 2 == 0 ? term : term * skew);
  }
  const Expr variance = spread * spread;
  for (int k = order - 2; k >= 0; --k) terms[k] = terms[k] + (k + 1) * variance * terms[k + 2];
  const Expr eta = std::numbers::sqrt2 * root * spread;
  Expr sum = terms[order];
  for (int k = order - 1; k > 0; --k) sum = sum * eta + terms[k];
  return 0.5 * scaled_erfc(root) + spread * sum / (std::sqrt(2 * pi) * terms[0]);
}

// The upper tail for a < 1 and x near 0, where 1 less the lower one would cancel.
Expr upper_gamma_of_small(const Expr& a, const Expr& x) {
  Expr sum = 0;
  for (int n = effort_for(x).small_gamma_terms; n > 0; --n) sum = (sum + 1 / (a + n)) * x * (-1.0 / n);
  const Expr excess = expm1(a * log(x) + log1p(reciprocal_gamma_excess(a)));
  return -excess - (1 + excess) * a * sum;
}

// The same for the beta distribution.
Expr upper_beta_of_small(const Expr& a, const Expr& b, const Expr& x) {
  const Expr product = b * x;
  Expr sum = 0;
  for (int n = effort_for(x).small_beta_terms; n > 0; --n) sum = (sum + 1 / (a + n)) * (x - product * (1.0 / n));
  const Expr excess = expm1(log_leading_term(a, b, x));
  return -excess - (1 + excess) * a * sum;
}

// a - (a + b) w, in which the large parts cancel exactly.
Expr shortfall(const Expr& a, const Expr& b, const Expr& w) {
  const Expr sum_high = leading_half(a + b);
  const Expr sum_low = rounded(where(a < b, b, a) - sum_high) + where(a < b, a, b);
  const Expr w_high = leading_half(w);
  return rounded(a - sum_high * w_high) - rounded(sum_high * rounded(w - w_high) + sum_low * w);
}

// The lower tail over the density: the even part of the usual continued fraction, in terms of lambda = a y - b x so
// that nothing cancels when x is near 1 (DiDonato and Morris).
Expr beta_fraction(const Expr& a, const Expr& b, const Expr& x, const Expr& y, const Expr& lambda) {
  const int levels = effort_for(x).fraction_levels;
  const Expr sum = a + b;
  const Expr start = lambda + 1;
  const Expr stride = 1 + y;
  Expr inverse = 1 / (a + (2 * levels + 1));
  Expr weight = (a + levels) * inverse;
  std::optional<Expr> deeper;
  for (int m = levels; m > 0; --m) {
    inverse = 1 / (a + (2 * m - 1));
    const Expr cross = (b - m) * x * inverse * m;
    Expr denominator = cross + m + weight * (start + m * stride);
    if (deeper) denominator = denominator + *deeper;
    weight = (m == 1 ? a : a + (m - 1)) * inverse;
    deeper = cross * weight * ((m == 1 ? sum : sum + (m - 1)) * x / denominator);
  }
  return 1 / (weight * start + deeper.value_or(0));
}

}  // namespace

Expr Tails::lower() const { return where(is_upper, other, minimum(scale * exp(-exponent), 1)); }
Expr Tails::upper() const { return where(is_upper, minimum(scale * exp(-exponent), 1), other); }

Tails gamma_tails(const Expr& a, const Expr& x) {
  const Effort effort = effort_for(x);
  const Expr gap = x - a;
  const Deviance deviance(a, gap, x / a);
  const Expr peak = peak_density(a);
  const Expr is_upper = x > maximum(a, effort.near_zero);

  Expr series = 1;
  for (int n = effort.series_terms; n > 0; --n) series = series * (x / (a + n)) + 1;
  Expr fraction = gap + (2 * effort.fraction_levels + 1);  // Legendre's.
  for (int n = effort.fraction_levels; n > 0; --n) fraction = (a - n) / fraction * n + (gap + (2 * n - 1));
  const Expr side = where(is_upper, 1, -1);
  const Expr uniform = uniform_expansion(side * gap * sqrt(deviance.curvature), 1 / sqrt(a), side, std::nullopt);

  const Expr is_uniform = (a >= effort.large) & (deviance.value <= uniform_reach * a);
  const Expr scale = where(is_uniform, uniform, where(is_upper, peak / fraction, peak / a * series));
  const Expr small = upper_gamma_of_small(minimum(a, 1), minimum(x, effort.near_zero));
  return {.is_upper = is_upper,
          .scale = scale,
          .exponent = deviance.value,
          .other = where((a < 1) & (x <= effort.near_zero), small, 1 - scale * exp(-deviance.value)),
          .peak = peak,
          .drift = -gap};
}

Tails beta_tails(const Expr& a, const Expr& b, const Expr& x, const Expr& y) {
  const Effort effort = effort_for(x);
  const Expr sum = a + b;
  const Expr is_left = x < y;
  const Expr lambda =
      where(is_left, 1, -1) * shortfall(where(is_left, a, b), where(is_left, b, a), where(is_left, x, y));
  const Deviance of_a(a, -lambda, x * (sum / a));
  const Deviance of_b(b, lambda, y * (sum / b));
  const Expr exponent = of_a.value + of_b.value;
  const Expr least = where(a < b, a, b);
  const Expr most = where(a < b, b, a);
  const Expr peak = peak_density(most) / peak_density(sum) * peak_density(least);

  // The upper tail is the lower one of the mirrored distribution.
  const Expr is_upper = lambda + maximum(effort.near_zero - a, 0) * y < maximum(effort.near_zero - b, 0) * x;
  const Expr p = where(is_upper, b, a);
  const Expr q = where(is_upper, a, b);
  const Expr distance = where(is_upper, -lambda, lambda);
  const Expr w = where(is_upper, y, x);
  const Expr fraction = beta_fraction(p, q, w, where(is_upper, x, y), distance);
  const Expr uniform = uniform_expansion(distance * sqrt(of_a.curvature + of_b.curvature), 1 / sqrt(least),
                                         (p - q) / (sqrt(most) * sqrt(sum)), least / sum);

  const Expr is_uniform = (least >= effort.large) & (exponent <= uniform_reach * least);
  const Expr scale = where(is_uniform, uniform, peak * fraction);
  return {.is_upper = is_upper,
          .scale = scale,
          .exponent = exponent,
          .other = where(p < 1, upper_beta_of_small(minimum(p, 1), q, w), 1 - scale * exp(-exponent)),
          .peak = peak,
          .drift = lambda};
}

}  // namespace frit::special
