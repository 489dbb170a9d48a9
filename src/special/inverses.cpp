// The inverses of the incomplete functions, by Halley's method on the logarithm of the smaller tail. The unknown is
// log(x), or log(x / (1 - x)), in which that logarithm is concave and ends in a straight line. Each step is an
// operation of its own, so that a long formula is compiled only once.

#include "frit/special.hpp"
#include "ops/recording/nan_check.hpp"
#include "special/gamma.hpp"
#include "special/incomplete.hpp"
#include "special/series.hpp"
#include "special/tails.hpp"

namespace frit::special {
namespace {

// The smaller of the two tails that a probability stands for. It is exact.
struct Target {
  Target(bool given_upper, const Expr& given)
      : is_upper(given_upper ? given <= 0.5 : given > 0.5), log_tail(log(minimum(given, 1 - given))) {}

  Expr is_upper;
  Expr log_tail;
};

// Beyond this, the exponential of the unknown would leave the normal numbers.
double reach(const Expr& u) { return u.by_width(86.0, 707.0); }

Expr halley_step(const Tails& tails, const Target& target) {
  const Expr is_computed = tails.is_upper == target.is_upper;
  const Expr scale = where(is_computed, tails.scale, maximum(tails.other, tails.other.smallest_normal()));
  const Expr residual = log(scale) - (where(is_computed, tails.exponent, 0) + target.log_tail);
  const Expr steepness = where(is_computed, tails.peak, tails.density()) / scale;
  const Expr sign = where(target.is_upper, -1, 1);
  // It is at most twice Newton's step.
  return sign * residual / maximum(steepness - 0.5 * residual * (sign * tails.drift - steepness), 0.5 * steepness);
}

// Roughly log(x / a) at a quantile of the gamma distribution.
Expr gamma_guess(const Expr& a, const Expr& is_upper, const Expr& log_tail) {
  // The lower tail is at most x^a / gamma(1 + a), and tends to it.
  const Expr log_factorial = log_gamma(1 + a);
  const Expr from_below = (where(is_upper, log1p(-exp(log_tail)), log_tail) + log_factorial) / a - log(a);
  // The upper tail tends to x^(a - 1) exp(-x) / gamma(a).
  const Expr depth = maximum(log(a) - log_factorial - log_tail, 0);
  const Expr far = log(maximum(depth + (a - 1) * log1p(depth), 1e-3)) - log(a);
  // The cube root is nearly normal (Wilson and Hilferty). Its quantile comes from erfc's asymptotic form.
  const Expr twice = -2 * (log_tail + std::numbers::ln2);
  const Expr normal =
      sqrt(maximum(twice - log1p(sqrt(maximum(twice, 0)) * 0.8 + pi / 2 * twice * twice / (twice + 3)), 0));
  const Expr cubed = 3 * log(maximum(1 - 1 / (9 * a) + where(is_upper, normal, -normal) / (3 * sqrt(a)), 1e-30));
  const Expr for_small = where(is_upper & (depth > 0.7), maximum(far, from_below), from_below);
  return where(a < 1, for_small, where(a < 1e4, maximum(cubed, from_below), cubed));
}

Expr beta_guess(const Expr& a, const Expr& b, const Target& target) {
  // With small parameters, the mass lies at the ends, where the density is a power.
  const Expr log_other = log1p(-exp(target.log_tail));
  const Expr log_lower = where(target.is_upper, log_other, target.log_tail);
  const Expr log_upper = where(target.is_upper, target.log_tail, log_other);
  const Expr log_scale = log_beta(a, b);
  const Expr from_left = (log_lower + log(a) + log_scale) / a;
  const Expr from_right = -(log_upper + log(b) + log_scale) / b;
  const Expr at_ends = where(log_lower < log(b / (a + b)), from_left, from_right);
  // Otherwise -log(w), for the w with the larger parameter, is nearly gamma-distributed. Two moments tell how.
  const Expr least = minimum(a, b);
  const Expr shifted = maximum(maximum(a, b), 1) - 0.5;
  const Expr mean = log1p(least / shifted);
  const Expr shape = mean * shifted * (mean * (shifted + least) / least);
  const Expr log_depth = log(mean) + gamma_guess(shape, (a < b) == target.is_upper, target.log_tail);
  const Expr depth = exp(log_depth);
  const Expr odds = where(log_depth < -30, log_depth, depth + log(-expm1(-depth)));
  return where(maximum(a, b) < 1, at_ends, where(a < b, odds, -odds));
}

// The stages of one inverse. All but the first take the unknown after the inverse's own operands.
struct Inverse {
  std::string_view name;
  const Function& forward;
  Function guess;
  Function step;
  Function finish;
  int single_steps;
  int double_steps;

  Tensor operator()(std::initializer_list<Operand> operands) const {
    const Arguments arguments(name, operands);
    const auto slope = [this](std::size_t input, const Tensors& saved) {
      Tensors point = saved;
      point.erase(point.end() - 2);
      const std::size_t last = point.size() - 1;
      const Tensor density = forward.partial(last).at(point);
      return input == last ? 1 / density : -forward.partial(input).at(point) / density;
    };
    return with_slopes(name, arguments.wide, [&] { return solve(arguments.wide); }, slope, true).to(arguments.dtype);
  }

  [[nodiscard]] Tensor solve(Tensors state) const {
    {
      const ops::Blame unchecked(ops::Blame::Role::Nobody);  // The ends of the range give NaN until `finish`.
      state.push_back(guess.at(state));
      const int steps = state[0].dtype() == float32 ? single_steps : double_steps;
      for (int i = 0; i < steps; ++i) state.back() = step.at(state);
    }
    return finish.at(state);
  }
};

// The unknown is log(x / max(a, 1)), which keeps the digits that a large a needs.
Inverse gamma_inverse(std::string_view name, bool is_upper) {
  const auto guess = [is_upper](const Exprs& at) {
    const Target target(is_upper, at[1]);
    return gamma_guess(at[0], target.is_upper, target.log_tail) + log(minimum(at[0], 1));
  };
  const auto step = [is_upper](const Exprs& at) {
    const Expr u = clamp(at[2], -reach(at[2]), 8);
    return u - halley_step(gamma_tails(at[0], maximum(at[0], 1) * exp(u)), Target(is_upper, at[1]));
  };
  const auto finish = [is_upper](const Exprs& at) {
    const Expr& a = at[0];
    const Expr& y = at[1];
    const double at_zero = is_upper ? 1 : 0;
    const Expr inside = where((y > 0) & (y < 1) & (a > 0) & (a < inf), maximum(a, 1) * exp(at[2]), not_a_number);
    return where(a >= 0, where(y == at_zero, 0, where(y == 1 - at_zero, inf, inside)), not_a_number);
  };
  return {name, incomplete_gamma(is_upper), {name, 2, guess}, {name, 3, step}, {name, 3, finish}, 3, 4};
}

Inverse beta_inverse(std::string_view name) {
  const auto guess = [](const Exprs& at) { return beta_guess(at[0], at[1], Target(false, at[2])); };
  const auto step = [](const Exprs& at) {
    const Expr u = clamp(at[3], -reach(at[3]), reach(at[3]));
    const Expr odds = exp(u);
    const Expr y = 1 / (1 + odds);
    return u - halley_step(beta_tails(at[0], at[1], odds * y, y), Target(false, at[2]));
  };
  const auto finish = [](const Exprs& at) {
    const Expr& y = at[2];
    const Expr odds = exp(-abs(at[3]));
    const Expr x = where(at[3] < 0, odds, 1) / (1 + odds);
    const Expr inside = where((y > 0) & (y < 1) & (maximum(at[0], at[1]) < inf), x, not_a_number);
    return where(minimum(at[0], at[1]) > 0, where((y == 0) | (y == 1), y, inside), not_a_number);
  };
  return {name, incomplete_beta(), {name, 3, guess}, {name, 4, step}, {name, 4, finish}, 4, 5};
}

}  // namespace

Tensor gammaincinv(const Operand& a, const Operand& y) {
  static const Inverse inverse = gamma_inverse("gammaincinv", false);
  return inverse({a, y});
}

Tensor gammainccinv(const Operand& a, const Operand& y) {
  static const Inverse inverse = gamma_inverse("gammainccinv", true);
  return inverse({a, y});
}

Tensor betaincinv(const Operand& a, const Operand& b, const Operand& y) {
  static const Inverse inverse = beta_inverse("betaincinv");
  return inverse({a, b, y});
}

}  // namespace frit::special
