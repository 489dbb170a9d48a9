#include "sparse/solvers/diagonal.hpp"

#include "frit/sparse/preconditioners.hpp"
#include "ops/recording/axes.hpp"
#include "sparse/solvers/vectors.hpp"

namespace frit::sparse {

Tensor solvers::invertible_diagonal(std::string_view op, const Matrix& a) {
  require_square(op, a.shape());
  const PlainArithmetic guard;
  const Tensor values = diagonal(a).detach().to(widened(a.dtype()));
  const Tensor unfit = (values == 0) | ~isfinite(values);
  if (any(unfit).item<bool>()) {
    fail<LinAlgError>(op, ": the diagonal is zero or not finite in row ", argmax(unfit.to(int32)).item<std::int64_t>());
  }
  return values;
}

LinearOperator solvers::divided_by(const Matrix& a, const Tensor& diagonal) {
  const Tensor factors = 1 / diagonal;
  return inverse_like(
      a, [factors](const Tensor& r) { return factors * r; },
      [factors](const Tensor& r) { return frit::conj(factors) * r; }, false);
}

LinearOperator jacobi_preconditioner(const Matrix& a) {
  return solvers::divided_by(a, solvers::invertible_diagonal("jacobi_preconditioner", a));
}

}  // namespace frit::sparse
