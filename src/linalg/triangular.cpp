// Triangular solves, and the Cholesky factorization.
#include "linalg/systems.hpp"

namespace frit::linalg {

using autograd::Backward;
using namespace factoring;

namespace {

void expect_regular(Checks& checks, const Tensor& t, bool lower, bool unit_diagonal, std::string_view subject) {
  checks.expect_finite(triangle_of(t.detach(), lower, unit_diagonal), subject);
  if (!unit_diagonal) checks.add(any(diagonal(t) == 0, -1), "is singular", subject);
}

// It is Hermitian, as the matrix is taken to be.
Tensor cholesky_gradient(const Backward& backward) {
  const Tensor& factor = backward.saved[0];
  const Tensor lower = tril(times(adjoint(factor), backward.grad));
  const Tensor middle = 0.5 * (lower + adjoint(tril(lower, -1)));
  return substitute_from_right(factor, substitute(adjoint(factor), middle, false), true);
}

}  // namespace

Tensor factoring::substitute(const Tensor& t, const Tensor& b, bool lower, bool unit_diagonal) {
  const Tensor x = run_triangular(t, b, lower, unit_diagonal);
  return autograd::differentiable(
      "solve_triangular", x, {t, b}, {t, autograd::if_needed_by(t, x)}, [=](const Backward& backward) {
        if (backward.memo.empty())
          backward.memo = {substitute(adjoint(backward.saved[0]), backward.grad, !lower, unit_diagonal)};
        if (backward.input == 1) return backward.memo[0];
        return -triangle_of(times(backward.memo[0], adjoint(backward.saved[1])), lower, unit_diagonal);
      });
}

Tensor factoring::substitute_from_right(const Tensor& t, const Tensor& b, bool lower, bool unit_diagonal) {
  return transpose(substitute(transpose(t), transpose(b), !lower, unit_diagonal));
}

Tensor factoring::lower_cholesky(const Tensor& a, Checks& checks, std::string_view subject) {
  checks.expect_finite(tril(a.detach()), subject);
  const auto [factor, info] = run_cholesky(a);
  checks.add((info != 0) | any(~isfinite(diagonal(factor)), -1), "is not positive definite", subject);
  return autograd::differentiable("cholesky", factor, {a}, {factor}, cholesky_gradient);
}

// The transpose of the upper factor is the lower factor of the transpose.
Tensor cholesky(const Tensor& a, const CholeskyOptions& options) {
  const Tensor matrix = square_matrices("cholesky", a);
  Checks checks("cholesky", options.check);
  const Tensor factor = checks.settled(lower_cholesky(options.upper ? transpose(matrix) : matrix, checks));
  return options.upper ? transpose(factor) : factor;
}

Tensor cho_solve(const Tensor& factor, const Tensor& b, const CholeskyOptions& options) {
  const System system("cho_solve", factor, b, square_matrices("cho_solve", factor).size(-1));
  Checks checks("cho_solve", options.check);
  expect_regular(checks, system.a, !options.upper, false, "the factor");
  checks.expect_finite_right_side(system.b);
  const Tensor lower = options.upper ? adjoint(system.a) : system.a;
  return system.shaped(checks.settled(substitute(adjoint(lower), substitute(lower, system.b, true), false)));
}

Tensor solve_triangular(const Tensor& a, const Tensor& b, const TriangularOptions& options) {
  const System system("solve_triangular", a, b, square_matrices("solve_triangular", a).size(-1));
  Checks checks("solve_triangular", options.check);
  expect_regular(checks, system.a, options.lower, options.unit_diagonal, "the matrix");
  checks.expect_finite_right_side(system.b);
  const bool turns = options.trans != Transpose::None;
  const Tensor t = options.trans == Transpose::Conjugate ? conj(system.a) : system.a;
  return system.shaped(
      checks.settled(substitute(turns ? transpose(t) : t, system.b, options.lower != turns, options.unit_diagonal)));
}

}  // namespace frit::linalg
