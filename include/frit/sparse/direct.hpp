#pragma once

#include "frit/linalg.hpp"
#include "frit/sparse/linear_operator.hpp"

// Direct solvers. They scale the matrix, order it to reduce fill, and compute on the CPU in double precision; for a
// matrix on a GPU that is a CPU fallback. One that is not finite, or singular to that precision, raises `LinAlgError`.
namespace frit::sparse {

struct FactorizationState;
struct FactorizationAccess;

struct DirectSolveOptions {
  linalg::Transpose trans = linalg::Transpose::None;
};

/// The factors of a sparse matrix. They are immutable, and copies are cheap.
class FRIT_API Factorization {
 public:
  /// That of the matrix.
  [[nodiscard]] const Shape& shape() const;
  /// The number of entries in the factors; for QR, in R.
  [[nodiscard]] std::int64_t nnz() const;

  /// Solves for a vector or the columns of a matrix, with a gradient by `b` and by the matrix's values.
  [[nodiscard]] Tensor solve(const Tensor& b, const DirectSolveOptions& options = {}) const;
  /// The operator whose products are `solve`.
  [[nodiscard]] LinearOperator inverse() const;
  /// The factors of another matrix with the same pattern, which is not ordered again.
  [[nodiscard]] Factorization refactor(const Matrix& a) const;

 private:
  friend struct FactorizationAccess;
  explicit Factorization(std::shared_ptr<const FactorizationState> state);

  std::shared_ptr<const FactorizationState> state_;
};

/// The LU factorization of a square matrix, with partial pivoting.
FRIT_API Factorization splu(const Matrix& a);
/// The Cholesky factorization of a Hermitian, positive definite matrix, both of whose triangles are stored.
FRIT_API Factorization cholesky(const Matrix& a);
/// The QR factorization of a matrix of full rank. It solves a tall system by least squares, and gives the shortest
/// solution of a wide one.
FRIT_API Factorization qr(const Matrix& a);
/// `splu(a).solve(b)`.
FRIT_API Tensor spsolve(const Matrix& a, const Tensor& b);

}  // namespace frit::sparse
