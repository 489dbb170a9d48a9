// If x solves A x = b and has the gradient g, then b has the gradient y that solves A^H y = g, and A has -y x^H.
#include "sparse/solvers/gradient.hpp"

#include "ops/recording/axes.hpp"
#include "sparse/solvers/vectors.hpp"

namespace frit::sparse::solvers {
namespace {

using autograd::Backward;

Inverse flipped(Inverse inverse) {
  inverse.adjoint = !inverse.adjoint;
  return inverse;
}

// u v^H, where the matrix `a` has values.
Tensor outer_at(const LinearOperator& a, const Tensor& u, const Tensor& v) {
  const auto columns = [](const Tensor& x) { return x.ndim() == 1 ? expand_dims(x, 1) : x; };
  const Tensor right = frit::conj(frit::transpose(columns(v)));
  const OperatorState& state = OperatorAccess::state(a);
  return state.sparse ? sampled_matmul(*state.sparse, columns(u), right).values() : frit::matmul(columns(u), right);
}

Tensor by_values(const Inverse& inverse, const LinearOperator& a, const Tensor& b, const Tensor& x) {
  const Tensor& values = OperatorAccess::state(a).values();
  auto rule = [inverse, pattern = with_values(a, values.detach())](const Backward& backward) {
    const LinearOperator matrix = with_values(pattern, backward.saved[0]);
    const LinearOperator adjoint = matrix.adjoint();
    if (backward.memo.empty()) backward.memo.push_back(solve_on_tape(flipped(inverse), adjoint, backward.grad));
    const Tensor& y = backward.memo[0];
    if (backward.input == 0) return y;
    const Tensor& solution = backward.saved[2];
    Tensor gradient = outer_at(matrix, -y, solution);
    // Least squares leave a residual, and the shortest solution leaves a part of g.
    if (matrix.shape()[0] > matrix.shape()[1]) {
      const Tensor residual = backward.saved[1] - matrix.matvec(solution);
      gradient = gradient + outer_at(matrix, residual, solve_on_tape(inverse, matrix, y));
    } else if (matrix.shape()[0] < matrix.shape()[1]) {
      const Tensor rest = backward.grad - adjoint.matvec(y);
      gradient = gradient + outer_at(matrix, solve_on_tape(flipped(inverse), adjoint, solution), rest);
    }
    return gradient;
  };
  const bool square = a.shape()[0] == a.shape()[1];
  return autograd::differentiable(inverse.op, x, {b, values}, {values, square ? Tensor() : b, x}, std::move(rule));
}

// The tape of one product leads to whatever the function uses. It takes x for a constant, which is right only for the
// first derivative.
Tensor through_product(const Inverse& inverse, const LinearOperator& a, const Tensor& b, const Tensor& x) {
  const Autocast in_full(std::nullopt);
  const LinearOperator function = prepared(a, x.dtype());
  const Tensor product = function.matvec(x);
  if (!autograd::is_recorded({b, product})) return x;
  std::optional<LinearOperator> adjoint = known_adjoint(function);
  if (!adjoint && inverse.hermitian) adjoint = function;
  return autograd::differentiable(inverse.op, x, {b, product}, {x}, [inverse, adjoint](const Backward& backward) {
    if (!adjoint)
      fail<AutogradError>(inverse.op, ": the gradient needs the operator's adjoint, but its function has no ",
                          "derivative; pass rmatvec");
    if (backward.memo.empty()) backward.memo.push_back(solve_on_tape(flipped(inverse), *adjoint, backward.grad));
    if (backward.input == 0) return backward.memo[0];
    return without_gradient_by(inverse.op, -backward.memo[0], backward.saved[0],
                               "the gradient by a tensor that an operator's function uses");
  });
}

}  // namespace

Tensor as_solution(const Inverse& inverse, const LinearOperator& a, const Tensor& b, const Tensor& x) {
  if (!is_grad_enabled()) return x;
  return OperatorAccess::state(a).forward ? through_product(inverse, a, b, x) : by_values(inverse, a, b, x);
}

Tensor solve_on_tape(const Inverse& inverse, const LinearOperator& a, const Tensor& b) {
  Tensor x;
  {
    const PlainArithmetic guard;
    x = inverse.solve(a, b, inverse.adjoint).detach();
  }
  return as_solution(inverse, a, b, x);
}

Tensor without_gradient_by(std::string_view op, const Tensor& value, const Tensor& source, std::string_view what) {
  return autograd::differentiable(op, value.detach(), {value, source}, {}, [op, what](const Backward& backward) {
    if (backward.input == 1) fail<AutogradError>(op, ": there is no derivative of ", what);
    return backward.grad;
  });
}

}  // namespace frit::sparse::solvers
