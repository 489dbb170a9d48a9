#include "special/incomplete.hpp"

#include "frit/special.hpp"
#include "special/tails.hpp"

namespace frit::special {
namespace {

// The limit at 0 of x^(a - 1) times a function that is `at_one` there if a is 1.
Expr power_at_zero(const Expr& a, const Expr& at_one) { return where(a < 1, inf, where(a == 1, at_one, 0)); }

Expr in_gamma_domain(const Expr& a, const Expr& x, const Expr& value) {
  return where((a >= 0) & (x >= 0) & ((a != x) | ((a > 0) & (a < inf))), value, not_a_number);
}

Expr gamma_density(const Expr& a, const Expr& x) {
  const Expr inside = where((a == 0) | (a == inf) | (x == inf), 0, gamma_tails(a, x).density() / x);
  return in_gamma_domain(a, x, where(x == 0, power_at_zero(a, 1), inside)).with_slope(x, [a, x] {
    return gamma_density(a, x) * (where(a == 1, 0, (a - 1) / x) - 1);
  });
}

Expr gamma_tail(bool is_upper, const Expr& a, const Expr& x) {
  const Tails tails = gamma_tails(a, x);
  const Expr inside = is_upper ? tails.upper() : tails.lower();
  const double at_zero = is_upper ? 1 : 0;
  const Expr value = where((x == 0) | (a == inf), at_zero, where((a == 0) | (x == inf), 1 - at_zero, inside));
  return in_gamma_domain(a, x, value).with_slope(x, [=] { return (is_upper ? -1 : 1) * gamma_density(a, x); });
}

Expr in_beta_domain(const Expr& a, const Expr& b, const Expr& x, const Expr& value) {
  return where((a >= 0) & (b >= 0) & (x >= 0) & (x <= 1) & ((a != b) | ((a > 0) & (a < inf))), value, not_a_number);
}

Expr beta_density(const Expr& a, const Expr& b, const Expr& x) {
  const Expr y = 1 - x;
  const Expr is_point_mass = (minimum(a, b) == 0) | (maximum(a, b) == inf);
  const Expr inside = where(is_point_mass, 0, beta_tails(a, b, x, y).density() / (x * y));
  const Expr value = where(x == 0, power_at_zero(a, b), where(x == 1, power_at_zero(b, a), inside));
  return in_beta_domain(a, b, x, value).with_slope(x, [=] {
    return beta_density(a, b, x) * (where(a == 1, 0, (a - 1) / x) - where(b == 1, 0, (b - 1) / y));
  });
}

Expr betainc_of(const Expr& a, const Expr& b, const Expr& x) {
  const Expr inside =
      where((a == 0) | (b == inf), 1, where((b == 0) | (a == inf), 0, beta_tails(a, b, x, 1 - x).lower()));
  return in_beta_domain(a, b, x, where(x == 0, 0, where(x == 1, 1, inside))).with_slope(x, [=] {
    return beta_density(a, b, x);
  });
}

}  // namespace

const Function& incomplete_gamma(bool is_upper) {
  static const Function lower("gammainc", 2, [](const Exprs& at) { return gamma_tail(false, at[0], at[1]); });
  static const Function upper("gammaincc", 2, [](const Exprs& at) { return gamma_tail(true, at[0], at[1]); });
  return is_upper ? upper : lower;
}

const Function& incomplete_beta() {
  static const Function function("betainc", betainc_of);
  return function;
}

Tensor gammainc(const Operand& a, const Operand& x) { return incomplete_gamma(false)(a, x); }
Tensor gammaincc(const Operand& a, const Operand& x) { return incomplete_gamma(true)(a, x); }
Tensor betainc(const Operand& a, const Operand& b, const Operand& x) { return incomplete_beta()(a, b, x); }

}  // namespace frit::special
