#pragma once

#include "frit/sparse/linear_operator.hpp"

// Approximate inverses of a square matrix. The host sets them up, and they are applied on the matrix's device. They
// hold a copy of its values without a gradient, since a solution does not depend on its preconditioner.
namespace frit::sparse {

/// Divides by the diagonal.
FRIT_API LinearOperator jacobi_preconditioner(const Matrix& a);

struct IluOptions {
  std::int64_t level = 0;  ///< Of fill. At 0 the factors have the pattern of the matrix.
};
/// The incomplete factorization ILU(k), without pivoting.
FRIT_API LinearOperator ilu(const Matrix& a, const IluOptions& options = {});

struct IcholOptions {
  double shift = 0;  ///< The diagonal counts 1 + `shift` times, which can keep the pivots positive.
};
/// The incomplete Cholesky factorization IC(0) of a positive definite matrix. Only the lower triangle is used.
FRIT_API LinearOperator ichol(const Matrix& a, const IcholOptions& options = {});

struct AmgOptions {
  double theta = 0.1;             ///< Connections below this share of their rows' strongest ones join no aggregate.
  std::int64_t max_coarse = 200;  ///< A level with at most so many unknowns is inverted as a dense matrix.
  std::int64_t degree = 2;        ///< Of the Chebyshev polynomial that smooths before and after each level; up to 8.
};
/// One V-cycle of algebraic multigrid by smoothed aggregation, for matrices like those of scalar diffusion. It is
/// positive definite if the matrix is.
FRIT_API LinearOperator amg(const Matrix& a, const AmgOptions& options = {});

}  // namespace frit::sparse
