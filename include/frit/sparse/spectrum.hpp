#pragma once

#include "frit/linalg.hpp"
#include "frit/sparse/linear_operator.hpp"

// A few eigenvalues or singular values, each as often as it occurs. The long vectors stay on the operator's device.
// Results that do not converge, or whose residuals computed afresh are too large, raise `LinAlgError`.
namespace frit::sparse {

/// For a real operator, imaginary parts count by their magnitude.
enum class Which : std::uint8_t {
  LargestMagnitude,
  SmallestMagnitude,
  LargestReal,
  SmallestReal,
  LargestImaginary,
  SmallestImaginary,
};

struct EigsOptions {
  std::int64_t k = 6;  ///< How many values.
  /// For a matrix, `which` then chooses among 1 / (value - sigma), so by default the values nearest to `sigma`. This
  /// factorizes the matrix on the CPU.
  std::optional<Scalar> sigma = {};
  Which which = Which::LargestMagnitude;
  Tensor v0 = {};                            ///< The first vector; by default a fixed pseudo-random one.
  std::optional<std::int64_t> ncv = {};      ///< How many vectors are kept; by default max(2k + 1, 20).
  std::optional<std::int64_t> maxiter = {};  ///< Counts restarts; by default 10 for each unknown.
  double tol = 0;                            ///< Of a residual, relative to its value; 0 is the dtype's precision.
};

/// Ascending eigenvalues and orthonormal eigenvectors of a Hermitian operator, by Lanczos's method with thick restarts.
/// The eigenvalues have a gradient.
FRIT_API linalg::Eig eigsh(const LinearOperator& a, const EigsOptions& options = {});

/// Complex eigenvalues, the most wanted first, and eigenvectors of any square operator, by Arnoldi's method with
/// Krylov-Schur restarts. They have no gradient.
FRIT_API linalg::Eig eigs(const LinearOperator& a, const EigsOptions& options = {});

/// The fields are those of `EigsOptions`.
struct SvdsOptions {
  std::int64_t k = 6;
  Which which = Which::LargestMagnitude;
  Tensor v0 = {};  ///< As long as the operator's shorter side.
  std::optional<std::int64_t> ncv = {};
  std::optional<std::int64_t> maxiter = {};
  double tol = 0;
};
/// Singular values, ascending as in SciPy, and their vectors, by restarted Golub-Kahan bidiagonalization. The values
/// have a gradient.
FRIT_API linalg::Svd svds(const LinearOperator& a, const SvdsOptions& options = {});

}  // namespace frit::sparse
