#pragma once

#include <string_view>

#include "frit/sparse/linear_operator.hpp"

namespace frit::sparse {

// A sparse matrix, a dense one, or else a function.
struct OperatorState {
  Shape shape;
  DType dtype = float32;
  Device device;
  std::optional<Matrix> sparse = {};
  Tensor dense = {};
  LinearFunction forward = {};
  LinearFunction backward = {};  // The adjoint, if it is known.
  bool takes_columns = false;    // The functions accept matrices too.

  // Undefined for a function.
  [[nodiscard]] const Tensor& values() const { return sparse ? sparse->values() : dense; }
};

struct OperatorAccess {
  static const OperatorState& state(const LinearOperator& a) { return *a.state_; }
  static LinearOperator make(OperatorState state) {
    return LinearOperator(std::make_shared<const OperatorState>(std::move(state)));
  }
};

namespace solvers {

// An operator beside the matrix `a`, with the shape of its inverse.
LinearOperator inverse_like(const Matrix& a, LinearFunction forward, LinearFunction backward, bool takes_columns);

// The matrix `a` with other values.
LinearOperator with_values(const LinearOperator& a, const Tensor& values);

// `a` in the form that is fastest for many products with vectors of `dtype`. A real operator stays real.
LinearOperator prepared(const LinearOperator& a, DType dtype);

// Nothing for a function without `rmatvec` that has no derivative.
std::optional<LinearOperator> known_adjoint(const LinearOperator& a);

// The dtype that a solver works in.
DType working_dtype(DType a, DType b);

void require_square(std::string_view op, const Shape& shape);

// Raises unless `x` is a vector or a matrix with `rows` rows on `device`.
void require_columns(std::string_view op, std::string_view name, const Tensor& x, std::int64_t rows, Device device);

}  // namespace solvers
}  // namespace frit::sparse
