#include "frit/matrix_functions.hpp"
#include "linalg/operands.hpp"

namespace frit::linalg {

using namespace factoring;

namespace {

// The SVD's own gradient divides by differences of singular values, which are zero for a rotation. This takes sums.
Tensor gradient_of_unitary(const autograd::Backward& backward) {
  const Tensor& left = backward.saved[0];
  const Tensor& values = backward.saved[1];
  const Tensor& right = backward.saved[2];
  const Tensor column = as_column(values);
  const Tensor row = as_row(values);
  const Tensor from_left = matmul(adjoint(left), backward.grad);
  const Tensor inner = matmul(from_left, adjoint(right));
  const std::int64_t rank = values.size(-1);
  // A real diagonal cancels, so one singular value may be zero.
  const Tensor sums = is_complex(left.dtype()) ? column + row : where(identity_for(inner, bool_), 1, column + row);
  const Tensor turn = (inner - adjoint(inner)) / sums;
  if (left.size(-2) > rank) {
    const Tensor outside = matmul(backward.grad, adjoint(right)) - matmul(left, inner);
    return matmul(matmul(left, turn) + outside / row, right);
  }
  if (right.size(-1) > rank) return matmul(left, matmul(turn, right) + (from_left - matmul(inner, right)) / column);
  return matmul(left, matmul(turn, right));
}

}  // namespace

Polar polar(const Tensor& a, const PolarOptions& options) {
  Checks checks("polar", options.check);
  const Tensor x = matrices("polar", a);
  const Svd parts = svd(x, {.full_matrices = false, .check = false});
  checks.expect_finite(x);
  checks.expect_convergence(any(isnan(parts.s), -1));
  const Tensor u = autograd::differentiable("polar", matmul(parts.u.detach(), parts.vh.detach()), {x},
                                            {parts.u, parts.s, parts.vh}, gradient_of_unitary);
  const Tensor p = options.side == PolarSide::Right ? matmul(adjoint(u), x) : matmul(x, adjoint(u));
  return {checks.settled(u), 0.5 * p + 0.5 * adjoint(p)};
}

}  // namespace frit::linalg
