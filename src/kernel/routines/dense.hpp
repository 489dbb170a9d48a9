#pragma once

#include "kernel/heavy.hpp"

// Factorizations of batches of matrices, none of them empty. Matrices are column-major, as LAPACK has them. An `info`
// is one int32 for each matrix, and 0 for success.
namespace frit::kernel {

enum class DenseKind : std::uint8_t {
  Lu,          // A -> LU, pivots from 1.
  RowOrder,    // `columns` pivots -> where each of `rows` rows came from; if `transposed`, where it went.
  Triangular,  // T, B -> X with T X = B. These alone are row-major. `lower` describes T before it is `transposed`.
  Cholesky,    // A -> factor with zeros in the other triangle, info.
  Reflectors,  // A -> R above Householder's vectors, their factors.
  Orthogonal,  // `depth` such vectors, their factors -> the first `columns` columns of Q.
  Eigh,        // A -> eigenvalues, info, eigenvectors or scratch.
  Svd,         // A, not wide -> values, info, `depth` columns of U, V.
  Jacobi,      // Row-major [A; I] -> [A J; J] with orthogonal columns, or [J^H A J; J] if `hermitian`; sweeps.
  Eig,         // A, and perhaps B -> complex eigenvalues, info, and perhaps eigenvectors, packed as LAPACK does.
  Schur,       // A, and perhaps B -> info, A's form, Z, and perhaps B's form and Q.
  Banded,      // Bands with `depth` below the diagonal, after as many spare ones; B -> X, info.
};

struct DenseProblem {
  std::int64_t batch = 1, rows = 0, columns = 0, depth = 0;
  bool is_complex = false;
  bool lower = false;
  bool transposed = false;
  bool unit_diagonal = false;
  bool vectors = false;
  bool hermitian = false;

  [[nodiscard]] Shape options() const {
    return {batch, rows, columns, depth, is_complex, lower, transposed, unit_diagonal, vectors, hermitian};
  }
  static DenseProblem of(const Routine& op) {
    const Shape& at = op.options;
    return {at[0], at[1], at[2], at[3], at[4] != 0, at[5] != 0, at[6] != 0, at[7] != 0, at[8] != 0, at[9] != 0};
  }
  [[nodiscard]] std::int64_t shorter() const { return rows < columns ? rows : columns; }
};

// A matrix that is still rotated in the last sweep has not converged.
inline constexpr std::int64_t most_jacobi_sweeps = 30;

}  // namespace frit::kernel
