// The LU factorization, and the solves and determinants that come from it.
#include <limits>

#include "linalg/systems.hpp"

namespace frit::linalg {

using autograd::Backward;
using namespace factoring;

namespace {

// The rows of `b` after the pivots' swaps, or before them.
Tensor swapped(const Tensor& b, const Tensor& pivots, bool undoes) {
  const Tensor order = as_column(run_row_order(pivots, b.size(-2), undoes));
  const Shape batch = common_batch("lu_solve", order, b);
  return take_along_axis(spread(b, batch), spread(order, batch), -2);
}

Tensor apply_inverse(const LuFactors& factors, const Tensor& b, bool transposed) {
  const auto& [lu, pivots] = factors;
  if (!transposed) return substitute(lu, substitute(lu, swapped(b, pivots, false), true, true), false);
  return swapped(substitute(transpose(lu), substitute(transpose(lu), b, true), false, true), pivots, true);
}

Tensor has_zero_pivot(const Tensor& lu) { return any(diagonal(lu) == 0, -1); }

// The factors of a square matrix or of its transpose, off the tape.
struct Factored : LuFactors {
  bool transposed = false;

  // A large matrix is factored as it lies, which saves a copy. A small one meets the very pivots that it does in NumPy,
  // and so the same exact zeros.
  static Factored of(const Tensor& a) {
    const bool transposed = a.size(-1) >= 256;
    return {run_lu(transposed ? transpose(a) : a), transposed};
  }
  [[nodiscard]] Factored of_adjoint() const { return {{conj(lu), pivots}, !transposed}; }
  // Of the permutation.
  [[nodiscard]] Tensor parity() const {
    const Tensor swaps =
        sum(pivots != arange(1, pivots.size(-1) + 1, 1, ops::beside(pivots, int32)), -1, {.dtype = int32});
    return (1 - 2 * (swaps & 1)).to(component(lu.dtype()));
  }
};

// The gradients use the same factors.
Tensor solve_with(const Tensor& a, const Factored& factors, const Tensor& b) {
  const Tensor x = apply_inverse(factors, b.detach(), factors.transposed);
  return autograd::differentiable(
      "solve", x, {a, b}, {a, factors.lu, factors.pivots, autograd::if_needed_by(a, x)},
      [transposed = factors.transposed](const Backward& backward) {
        const Factored kept{{backward.saved[1], backward.saved[2]}, transposed};
        if (backward.memo.empty())
          backward.memo = {solve_with(adjoint(backward.saved[0]), kept.of_adjoint(), backward.grad)};
        return backward.input == 1 ? backward.memo[0] : -times(backward.memo[0], adjoint(backward.saved[3]));
      });
}

Tensor inverse_adjoint(const Tensor& a, const Factored& factors) {
  return solve_with(adjoint(a), factors.of_adjoint(), identity_for(a));
}

Tensor det_with(const Tensor& a, const Factored& factors);

// The conjugate cofactors. A pivot of zero gives way to one too small to matter, so a singular matrix has them too.
// Their own derivative would be all rounding there, and is NaN.
Tensor det_gradient(const Tensor& a, const Factored& factors) {
  if (a.numel() == 0) return zeros_like(a);
  const auto cofactors = [](const Tensor& matrix, const Factored& with) {
    return per_matrix(conj(det_with(matrix, with))) * inverse_adjoint(matrix, with);
  };
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const Tensor sizes = abs(diagonal(factors.lu));
  const Tensor least = min(where(sizes == 0, infinity, sizes), -1);
  const Tensor tiny = epsilon_of(a.dtype()) * where(isinf(least), epsilon_of(a.dtype()), least);
  Factored regular = factors;
  regular.lu = where(identity_for(a, bool_) & (factors.lu == 0), per_matrix(tiny), factors.lu);
  const Tensor value = cofactors(a.detach(), regular);
  return is_grad_enabled() ? with_gradient_of("det", value, cofactors(a, factors)) : value;
}

Tensor det_with(const Tensor& a, const Factored& factors) {
  const Tensor value = where(has_zero_pivot(factors.lu), 0, prod(diagonal(factors.lu), -1) * factors.parity());
  return autograd::differentiable(
      "det", value, {a}, {a, factors.lu, factors.pivots}, [transposed = factors.transposed](const Backward& backward) {
        return per_matrix(backward.grad) *
               det_gradient(backward.saved[0], {{backward.saved[1], backward.saved[2]}, transposed});
      });
}

// What lies beside or below the leading square depends on that square's factors alone.
Tensor lu_gradient(const Backward& backward) {
  const Tensor& lu = backward.saved[0];
  const std::int64_t k = std::min(lu.size(-2), lu.size(-1));
  const auto leading = [k](const Tensor& a) { return rows_of(columns_of(a, {0, k}), {0, k}); };
  const Tensor square = adjoint(leading(lu));
  Tensor by_lower = leading(backward.grad);
  Tensor by_upper = by_lower;
  Tensor rest;
  if (lu.size(-1) > k) {
    rest = substitute(square, columns_of(backward.grad, {k}), false, true);
    by_lower = by_lower - times(rest, adjoint(columns_of(lu, {k})));
  } else if (lu.size(-2) > k) {
    rest = substitute_from_right(square, rows_of(backward.grad, {k}), true);
    by_upper = by_upper - times(adjoint(rows_of(lu, {k})), rest);
  }
  const Tensor middle = tril(by_lower + times(triu(square, 1), by_lower), -1) + triu(times(by_upper, tril(square)));
  Tensor gradient = substitute_from_right(square, substitute(square, middle, false, true), true);
  if (rest.defined()) gradient = concat({gradient, rest}, lu.size(-1) > k ? -1 : -2);
  return swapped(gradient, backward.saved[1], true);
}

LuFactors differentiable_lu(const Tensor& a, Checks& checks) {
  checks.expect_finite(a);
  const auto [lu, pivots] = run_lu(a);
  return {autograd::differentiable("lu", lu, {a}, {lu, pivots}, lu_gradient), pivots};
}

}  // namespace

Tensor factoring::general_solve(const Tensor& a, const Tensor& b) { return solve_with(a, Factored::of(a), b); }

Inverse factoring::inverse_of(const Tensor& a) {
  const Factored factors = Factored::of(a);
  return {solve_with(a, factors, identity_for(a)), has_zero_pivot(factors.lu)};
}

LuFactors lu_factor(const Tensor& a, const CheckOptions& options) {
  Checks checks("lu_factor", options.check);
  const auto [packed, pivots] = differentiable_lu(matrices("lu_factor", a), checks);
  return {checks.settled(packed), pivots - 1};
}

Lu lu(const Tensor& a, const CheckOptions& options) {
  Checks checks("lu", options.check);
  const auto [packed, pivots] = differentiable_lu(matrices("lu", a), checks);
  const std::int64_t m = a.size(-2);
  const std::int64_t k = pivots.size(-1);
  const Tensor p = as_row(run_row_order(pivots, m, false)) == as_column(arange(m, ops::beside(a, int32)));
  const Tensor below = tril(columns_of(packed, {0, k}), -1);
  return {checks.settled(p.to(packed.dtype())), checks.settled(below + identity_for(below)),
          checks.settled(triu(rows_of(packed, {0, k})))};
}

Tensor lu_solve(const LuFactors& factors, const Tensor& b, const LuSolveOptions& options) {
  const std::int64_t n = square_matrices("lu_solve", factors.lu).size(-1);
  const System system("lu_solve", factors.lu, b, n);
  const Tensor& pivots = factors.pivots;
  if (ops::node_of(pivots, "lu_solve")->shape != batch_of(system.a, 1))
    fail<ShapeError>("lu_solve: pivots of shape ", pivots.shape(), " do not fit factors of shape ", system.a.shape());
  if (!is_integer(pivots.dtype())) fail<DTypeError>("lu_solve: the pivots must be integers, not ", pivots.dtype());
  Checks checks("lu_solve", options.check);
  checks.expect_finite(system.a);
  checks.add(any((pivots < 0) | (pivots.to(int64) >= n), -1), "has a pivot out of range; they count from 0");
  checks.add(has_zero_pivot(system.a), "is singular");
  checks.expect_finite_right_side(system.b);
  const LuFactors own{options.trans == Transpose::Conjugate ? conj(system.a) : system.a, pivots.to(int32) + 1};
  return system.shaped(checks.settled(apply_inverse(own, system.b, options.trans != Transpose::None)));
}

Tensor solve(const Tensor& a, const Tensor& b, const CheckOptions& options) {
  const System system("solve", a, b, square_matrices("solve", a).size(-1));
  Checks checks("solve", options.check);
  checks.expect_finite(system.a);
  const Factored factors = Factored::of(system.a);
  checks.add(has_zero_pivot(factors.lu), "is singular");
  checks.expect_finite_right_side(system.b);
  return system.shaped(checks.settled(solve_with(system.a, factors, system.b)));
}

Tensor inv(const Tensor& a, const CheckOptions& options) {
  const Tensor matrix = square_matrices("inv", a);
  Checks checks("inv", options.check);
  checks.expect_finite(matrix);
  const Inverse inverse = inverse_of(matrix);
  checks.add(inverse.is_singular, "is singular");
  return checks.settled(inverse.value);
}

Tensor det(const Tensor& a, const CheckOptions& options) {
  const Tensor matrix = square_matrices("det", a);
  Checks checks("det", options.check);
  checks.expect_finite(matrix);
  return checks.settled(det_with(matrix, Factored::of(matrix)), 0);
}

SignAndLog slogdet(const Tensor& a, const CheckOptions& options) {
  const Tensor matrix = square_matrices("slogdet", a);
  Checks checks("slogdet", options.check);
  checks.expect_finite(matrix);
  const Factored factors = Factored::of(matrix);
  const Tensor pivots = diagonal(factors.lu);
  const Tensor direction = where(has_zero_pivot(factors.lu), 0, sign(prod(sign(pivots), -1)) * factors.parity());
  const auto rule = [transposed = factors.transposed](std::span<const Tensor> saved, const Tensors& gradients) {
    Tensor weight = gradients[1].defined() ? gradients[1] : zeros_like(saved[1]);
    if (gradients[0].defined() && is_complex(saved[0].dtype()))
      weight = make_complex(weight, imag(gradients[0] * conj(saved[0])));
    return per_matrix(weight) * inverse_adjoint(saved[2], {{saved[3], saved[4]}, transposed});
  };
  const Tensors results = with_joint_gradient("slogdet", {direction, sum(log(abs(pivots)), -1)}, matrix, rule,
                                              {matrix, factors.lu, factors.pivots});
  return {checks.settled(results[0], 0), checks.settled(results[1], 0)};
}

}  // namespace frit::linalg
