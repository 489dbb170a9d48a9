#include "special/series.hpp"

#include <cmath>

namespace frit::special {

Expr Fit::operator()(const Expr& x) const { return horner(position(x), x.by_width(single, twice)); }

Expr Fit::chord(const Expr& x, const Expr& y) const {
  const std::span<const double> coefficients = x.by_width(single, twice);
  const Expr from = position(x);
  const Expr to = position(y);
  Expr value = coefficients.back();
  Expr slope = value;
  for (std::size_t k = coefficients.size() - 2; k > 0; --k) {
    value = value * from + coefficients[k];
    slope = slope * to + value;
  }
  return slope * (2 / (high - low));
}

Expr horner(const Expr& x, std::span<const double> coefficients) {
  Expr sum = coefficients.back();
  for (std::size_t k = coefficients.size() - 1; k-- > 0;) sum = sum * x + coefficients[k];
  return sum;
}

// The powers are those of x / reach, whose coefficients stay within the range of float32.
Expr power_series(const Expr& x, double reach, const std::function<double(double)>& ratio) {
  const double negligible = x.by_width(0x1p-28, 0x1p-57);
  std::vector<double> terms{1};
  double total = 1;
  while (std::abs(terms.back()) > negligible * std::abs(total)) {
    terms.push_back(terms.back() * reach * ratio(static_cast<double>(terms.size())));
    total += terms.back();
  }
  return horner(x * (1 / reach), terms);
}

Expr rounded(const Expr& x) { return maximum(x, -x.nearly_largest()); }

// Veltkamp's splitting.
Expr leading_half(const Expr& x) {
  const Expr scaled = rounded(x * x.by_width(0x1p12 + 1, 0x1p27 + 1));
  return rounded(scaled - rounded(scaled - x)).with_slope(x, [] { return Expr(0); });
}

}  // namespace frit::special
