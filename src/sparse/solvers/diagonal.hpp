#pragma once

#include "sparse/solvers/operator.hpp"

namespace frit::sparse::solvers {

// The diagonal of a square matrix, off the tape. Raises if an element is zero or not finite.
Tensor invertible_diagonal(std::string_view op, const Matrix& a);

// The operator beside `a` that divides by `diagonal`.
LinearOperator divided_by(const Matrix& a, const Tensor& diagonal);

}  // namespace frit::sparse::solvers
