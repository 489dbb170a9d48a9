// 2F1 on the real line. Boost has only its series, so this follows the differential equation from there by Taylor
// series. Unlike the transformations to 1 - x, that has no special cases where parameters differ by integers.
#include <algorithm>
#include <boost/math/special_functions/gamma.hpp>
#include <boost/multiprecision/cpp_bin_float.hpp>
#include <cmath>
#include <limits>

#include "special/hypergeometric.hpp"

namespace frit::special {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();
constexpr int most_terms = 20000;

template <unsigned digits>
using Float = boost::multiprecision::number<boost::multiprecision::cpp_bin_float<digits>>;

bool is_pole(long double value) { return value <= 0 && std::floor(value) == value; }

// Whether the series ends before a pole of `c` is met.
bool ends(double a, double c) { return is_pole(a) && (!is_pole(c) || a >= c); }

template <class Real>
struct Equation {
  Real a;
  Real b;
  Real c;

  // The solution and its derivative at some point.
  struct State {
    Real value;
    Real slope;
  };

  static bool is_negligible(const Real& term, const Real& sum) {
    using std::abs;
    return !(abs(term) > std::numeric_limits<Real>::epsilon() / 16 * abs(sum));
  }

  [[nodiscard]] State series(const Real& x) const {
    using std::abs;
    Real term = 1;
    State sum{1, 0};
    for (int n = 0; n < most_terms; ++n) {
      if (a + n == 0 || b + n == 0) return sum;
      const Real rate = term * (a + n) * (b + n) / (c + n);
      const Real earlier = std::exchange(term, rate * x / (n + 1));
      sum = {sum.value + term, sum.slope + rate};
      // Terms may grow again until c + n is positive.
      if (c + n > 0 && !(abs(term) > abs(earlier)) && is_negligible(term, sum.value) && is_negligible(rate, sum.slope))
        return sum;
    }
    return {not_a_number, not_a_number};
  }

  // From 1 - `gap` on by `step`, which is at most half the way to either singularity.
  [[nodiscard]] State advance(const State& from, const Real& gap, const Real& step) const {
    const Real reach = step / ((1 - gap) * gap);
    const Real drift = (c - a - b - 1) + (a + b + 1) * gap;
    Real earlier = from.value;
    Real term = from.slope * step;
    State sum{earlier + term, term};
    for (int n = 0; n < most_terms; ++n) {
      const Real next =
          reach * ((a + n) * (b + n) * step * earlier / (n + 1) - (drift + n * (2 * gap - 1)) * term) / (n + 2);
      earlier = std::exchange(term, next);
      sum = {sum.value + term, sum.slope + term * (n + 2)};
      if (is_negligible(earlier, sum.value) && is_negligible(term, sum.value) && is_negligible(term * n, sum.slope))
        return {sum.value, sum.slope / step};
    }
    return {not_a_number, not_a_number};
  }

  // At x = 1 - `gap`, from 0 to below 1.
  [[nodiscard]] Real solve(const Real& x, const Real& gap) const {
    if (x <= 0.75) return series(x).value;
    State state = series(0.5);
    for (Real left = 0.5; left > gap;) {
      const Real next = std::max<Real>(left / 2, gap);
      state = advance(state, left, left - next);
      left = next;
    }
    return state.value;
  }
};

// The ways to a series that ends, or to an argument from 0 to 1.
enum class Route : std::uint8_t { Polynomial, Euler, Pfaff, Direct };

// 2F1 without the power of 1 - x that the route brings.
template <class Real>
Real follow(Route route, const Real& a, const Real& b, const Real& c, const Real& x) {
  switch (route) {
    case Route::Polynomial: return Equation<Real>{a, b, c}.series(x).value;
    case Route::Euler: return Equation<Real>{c - a, c - b, c}.series(x).value;
    case Route::Pfaff: return Equation<Real>{a, c - b, c}.solve(x / (x - 1), 1 / (1 - x));
    default: return Equation<Real>{a, b, c}.solve(x, 1 - x);
  }
}

// Sums cancel by any amount. The error of one precision, which the next reveals, tells how good the next one is.
long double follow_precisely(Route route, double a, double b, double c, double x) {
  const auto agree = [](long double rough, long double fine, long double tolerance) {
    return std::isfinite(fine) && std::abs(rough - fine) <= tolerance * std::abs(fine);
  };
  const auto extended = follow<long double>(route, a, b, c, x);
  constexpr bool is_wider = std::numeric_limits<long double>::digits > std::numeric_limits<double>::digits;
  if (is_wider && agree(follow<double>(route, a, b, c, x), extended, 1e-12)) return extended;
  const auto wide = static_cast<long double>(follow<Float<50>>(route, a, b, c, x));
  if (agree(extended, wide, 0.01)) return wide;
  const auto widest = static_cast<long double>(follow<Float<200>>(route, a, b, c, x));
  if (agree(wide, widest, 0.01) || std::abs(widest) < 1e-150) return widest;
  return not_a_number;
}

// Gauss's sum, if it converges. None of c, c - a and c - b is a pole.
double at_one(long double a, long double b, long double c) {
  const auto sign = [](long double x) { return x < 0 && std::fmod(std::floor(x), 2) != 0 ? -1 : 1; };
  const auto log_gamma = [](long double x) {
    namespace policies = boost::math::policies;
    return boost::math::lgamma(x, policies::policy<policies::overflow_error<policies::ignore_error>>());
  };
  if (c - a - b <= 0) return infinity;
  return static_cast<double>(sign(c) * sign(c - a) * sign(c - b) *
                             std::exp(log_gamma(c) + log_gamma(c - a - b) - log_gamma(c - a) - log_gamma(c - b)));
}

}  // namespace

double gauss(double a, double b, double c, double x) {
  if (std::isnan(a) || std::isnan(b) || std::isnan(c) || std::isnan(x)) return not_a_number;
  if (x == 0 || ((a == 0 || b == 0) && c != 0)) return 1;
  if (std::isinf(a) || std::isinf(b) || std::isinf(c) || std::isinf(x)) return not_a_number;
  if (c != 0 && (ends(a, c) || ends(b, c))) return static_cast<double>(follow_precisely(Route::Polynomial, a, b, c, x));
  if (is_pole(c)) return infinity;
  if (a > b) std::swap(a, b);  // Then Pfaff's transformation stays bounded as x goes to minus infinity.
  const long double gap = 1 - static_cast<long double>(x);
  const long double excess = static_cast<long double>(c) - a - b;
  const bool euler_ends = is_pole(static_cast<long double>(c) - a) || is_pole(static_cast<long double>(c) - b);
  if (euler_ends && (x <= 1 || std::floor(excess) == excess))
    return static_cast<double>(std::pow(gap, excess) * follow_precisely(Route::Euler, a, b, c, x));
  if (x >= 1) return x == 1 ? at_one(a, b, c) : infinity;
  if (x < 0) return static_cast<double>(std::pow(gap, -a) * follow_precisely(Route::Pfaff, a, b, c, x));
  return static_cast<double>(follow_precisely(Route::Direct, a, b, c, x));
}

}  // namespace frit::special
