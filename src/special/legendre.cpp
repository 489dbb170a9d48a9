#include <cmath>
#include <numbers>

#include "autograd/tape.hpp"
#include "frit/ops/complex.hpp"
#include "frit/ops/creation.hpp"
#include "frit/ops/elementwise.hpp"
#include "frit/special.hpp"
#include "ops/recording/formula_op.hpp"
#include "special/function.hpp"

namespace frit::special {
namespace {

using enum kernel::Accepts;
using ops::FormulaOp;

// The recurrence is recorded step by step.
constexpr std::int64_t most_degree = 10000;

// The m-th derivative of the Legendre polynomial of degree m + `degree`, scaled to be binomial(degree + 2 m, degree) to
// the power `growth` at x = 1. Growing step by step keeps it in range where that factor alone is not.
struct Ultraspherical {
  std::string_view op;
  std::int64_t degree;
  std::int64_t m;
  double growth;

  // The polynomial times `seed`. `gap` is |x| - 1, which the caller may know better than x tells.
  [[nodiscard]] Tensor operator()(const Tensor& x, const Tensor& gap, const Tensor& seed) const {
    const Tensor result = evaluate(x, gap, seed);
    return autograd::differentiable(op, result, {x, seed}, {x, gap, seed}, [*this](const autograd::Backward& backward) {
      const std::span<const Tensor> saved = backward.saved;
      if (backward.input == 1) return backward.grad * (*this)(saved[0], saved[1], ones_like(saved[0]));
      if (degree == 0) return backward.grad * 0;
      const auto twice = static_cast<double>(2 * m);
      const double slope = static_cast<double>(degree) * (static_cast<double>(degree) + twice + 1) / (twice + 2);
      const Ultraspherical derivative{op, degree - 1, m + 1, growth};
      return backward.grad * derivative(saved[0], saved[1], saved[2]) * (slope * std::pow((twice + 1) / slope, growth));
    });
  }

  // Towards the ends, the three-term recurrence loses digits with the square of the degree. There, the difference of
  // neighbouring polynomials takes the place of the earlier one (Reinsch).
  [[nodiscard]] Tensor evaluate(const Tensor& x, const Tensor& gap, const Tensor& seed) const {
    static const FormulaOp next("legendre", Floats, "p, d, u, at_end, b, r",
                                "r * (at_end * p + (u * p + b * (u * p + d)))");
    static const FormulaOp memory("legendre", Floats, "p, d, u, at_end, b, r",
                                  "r * where(at_end == 1, u * p + b * (u * p + d), -p)");
    const NoGrad untaped;
    const Tensor at_end = (gap > -0.5).to(x.dtype());
    const Tensor u = where(gap > -0.5, gap, abs(x));
    Tensor p = seed * (degree % 2 == 0 ? ones_like(x) : copysign(1, x));
    Tensor d = zeros_like(x);
    for (std::int64_t k = 0; k < degree; ++k) {
      const auto last = static_cast<double>(k + 2 * m + 1);
      const double b = static_cast<double>(k) / last;
      const double r = std::pow(last / static_cast<double>(k + 1), growth);
      const Tensor earlier = std::exchange(p, next(p, d, u, at_end, b, r));
      d = memory(earlier, d, u, at_end, b, r);
    }
    return p;
  }
};

void check_degree(std::string_view op, std::int64_t n) {
  if (n > most_degree || n < -most_degree) fail<ValueError>(op, ": the degree ", n, " is beyond ", most_degree);
}

// The degree n stands for -n - 1 too.
std::int64_t natural_degree(std::string_view op, std::int64_t n) {
  check_degree(op, n);
  return n < 0 ? -n - 1 : n;
}

// The logarithm of the product of `factor(k)` for k from 1 to m.
template <class Factor>
double log_product(std::int64_t m, Factor factor) {
  long double sum = 0;
  for (std::int64_t k = 1; k <= m; ++k) sum += std::log(factor(static_cast<long double>(k)));
  return static_cast<double>(sum);
}

// A constant that stays on the tape, so that it has the gradient 0.
Tensor constant_like(const Tensor& x, double value) { return where(full_like(x, false, {.dtype = bool_}), x, value); }

}  // namespace

Tensor eval_legendre(std::int64_t n, const Tensor& x) {
  constexpr std::string_view op = "eval_legendre";
  const Arguments arguments(op, {x});
  const Tensor& at = arguments.wide[0];
  return Ultraspherical{op, natural_degree(op, n), 0, 0}(at, abs(at.detach()) - 1, ones_like(at)).to(arguments.dtype);
}

Tensor lpmv(std::int64_t m, std::int64_t n, const Tensor& x) {
  constexpr std::string_view op = "lpmv";
  const Arguments arguments(op, {x});
  const Tensor& at = arguments.wide[0];
  n = natural_degree(op, n);
  if (m == 0) return eval_legendre(n, x);
  if (m < -n) return constant_like(at, not_a_number).to(arguments.dtype);
  const Tensor gap = abs(at.detach()) - 1;
  if (m > n) return where(gap <= 0, constant_like(at, 0), not_a_number).to(arguments.dtype);
  // At degree |m| it is (2 m - 1)!! (-sqrt(1 - x^2))^m, or for a negative order sqrt(1 - x^2)^|m| / (2 |m|)!!. The
  // constant goes inside the power, since it may be out of range alone.
  const std::int64_t order = std::abs(m);
  const double half = 0.5 * static_cast<double>(order);
  const double base = std::exp(log_product(order, [m](long double k) { return m > 0 ? 2 * k - 1 : 0.5 / k; }) / half);
  const Tensor seed = pow((1 - at) * (1 + at) * base, half) * (m > 0 && m % 2 == 1 ? -1 : 1);
  const Tensor value = Ultraspherical{op, n - order, order, m > 0 ? 1.0 : 0.0}(at, gap, seed);
  return where(gap <= 0, value, not_a_number).to(arguments.dtype);
}

Tensor sph_harm_y(std::int64_t n, std::int64_t m, const Operand& theta, const Operand& phi) {
  constexpr std::string_view op = "sph_harm_y";
  check_degree(op, n);
  const Arguments arguments(op, {theta, phi});
  const Tensor& polar = arguments.wide[0];
  const Tensor& azimuth = arguments.wide[1];
  if (m > n || m < -n) return make_complex(constant_like(polar, 0), constant_like(azimuth, 0));

  const std::int64_t order = std::abs(m);
  // The recurrence starts from sin(theta)^|m|. Where that underflows, the result has to be negligible too.
  const auto low = static_cast<long double>(n - order);
  const double log_growth = 0.5 * log_product(2 * order, [low](long double k) { return 1 + low / k; });
  if (log_growth > (polar.dtype() == float32 ? 70 : 670)) {
    fail<ValueError>(op, ": degree ", n, " and order ", m, " are beyond the range of ", polar.dtype(),
                     polar.dtype() == float32 ? "; convert to float64" : "");
  }
  const double squared = std::exp(log_product(order, [](long double k) { return 1 - 0.5 / k; })) *
                         static_cast<double>(2 * n + 1) / (4 * std::numbers::pi);
  const Tensor x = cos(polar);
  const Tensor sine = sin(polar);
  const Tensor seed = pow(where(sine < 0, -sine, sine), order) * (std::sqrt(squared) * (m > 0 && m % 2 == 1 ? -1 : 1));
  const Tensor gap = -square(sine.detach()) / (1 + abs(x.detach()));
  const Tensor size = Ultraspherical{op, n - order, order, 0.5}(x, gap, seed);

  // The large part of m phi is exact, since its rounding would be the result's relative error.
  const Tensor coarse = round(azimuth.detach() * 64) / 64;
  const Tensor whole = coarse * m;
  const Tensor rest = (azimuth - coarse) * m;
  return make_complex(size * (cos(whole) * cos(rest) - sin(whole) * sin(rest)),
                      size * (sin(whole) * cos(rest) + cos(whole) * sin(rest)));
}

}  // namespace frit::special
