#include <algorithm>
#include <boost/math/special_functions/hypergeometric_1F1.hpp>
#include <cmath>
#include <limits>

#include "special/hypergeometric.hpp"

namespace frit::special {

double kummer(double a, double b, double x) {
  namespace policies = boost::math::policies;
  using Limits = std::numeric_limits<double>;
  const auto is_pole = [](double value) { return value <= 0 && std::floor(value) == value; };
  if (std::isnan(a) || std::isnan(b) || std::isnan(x)) return Limits::quiet_NaN();
  if (is_pole(b) && (a == 0 || !is_pole(a) || a < b)) return Limits::infinity();
  if (a == 0 || x == 0) return 1;
  if (std::isinf(b)) return std::isfinite(a) && std::isfinite(x) ? 1 : Limits::quiet_NaN();
  if (std::isinf(a)) return Limits::quiet_NaN();
  if (std::isinf(x)) return a > 0 && b > 0 ? std::max(x, 0.0) : Limits::quiet_NaN();
  try {
    return boost::math::hypergeometric_1F1(a, b, x,
                                           policies::policy<policies::overflow_error<policies::ignore_error>>());
  } catch (const std::exception&) {  // Boost gives up where none of its methods keeps any digits.
    return Limits::quiet_NaN();
  }
}

}  // namespace frit::special
