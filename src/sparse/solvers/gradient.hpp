#pragma once

#include "sparse/solvers/operator.hpp"

namespace frit::sparse::solvers {

// A way to solve with an operator and with its adjoint.
struct Inverse {
  std::string_view op;
  // Works off the tape. `adjoint` tells whether `a` is the adjoint of the operator that the user gave.
  std::function<Tensor(const LinearOperator& a, const Tensor& b, bool adjoint)> solve;
  bool hermitian = false;
  bool adjoint = false;
};

// `x`, which solves `a @ x = b`, with the gradient of that equation. For a matrix that is not square, `x` is the
// pseudo-inverse times `b`.
Tensor as_solution(const Inverse& inverse, const LinearOperator& a, const Tensor& b, const Tensor& x);

// Solves, and gives the result its gradient.
Tensor solve_on_tape(const Inverse& inverse, const LinearOperator& a, const Tensor& b);

// `value`, with a derivative by `source` that raises, since `what` has none.
Tensor without_gradient_by(std::string_view op, const Tensor& value, const Tensor& source, std::string_view what);

}  // namespace frit::sparse::solvers
