#pragma once

#include "frit/sparse/linear_operator.hpp"

// Iterative solvers of `a @ x = b`, on the device of their arguments. `b` is a vector, or a matrix whose columns are
// solved in turn. They succeed only if |b - a @ x| <= max(rtol * |b|, atol) holds for a residual computed afresh, and
// otherwise raise `LinAlgError` with the residual and the iteration.
//
// `x` has a gradient by `b`, by a matrix's values and by the tensors that an operator's function uses. It costs one
// solve with the adjoint, by the same method.
namespace frit::sparse {

struct Solution {
  Tensor x;
  std::int64_t iterations = 0;  ///< The most that any column took. For GMRES and LGMRES, the steps of all cycles.
  double residual = 0;          ///< |b - a @ x| / |b|, the largest of any column.
  bool converged = true;        ///< It can be false only without `check`.
};

struct KrylovOptions {
  Tensor x0 = {};  ///< The first guess; by default zeros.
  double rtol = 1e-5;
  double atol = 0;
  std::optional<std::int64_t> maxiter = {};           ///< By default 10 for each unknown, and at least 1,000.
  std::optional<LinearOperator> preconditioner = {};  ///< An approximate inverse of `a`.
  bool check = true;  ///< Without it, a solver that stalls or runs out of iterations returns what it has.
};

/// Conjugate gradients, for a matrix and a preconditioner that are Hermitian and positive definite.
FRIT_API Solution cg(const LinearOperator& a, const Tensor& b, const KrylovOptions& options = {});
/// The minimal residual method, for a Hermitian matrix and a positive definite preconditioner.
FRIT_API Solution minres(const LinearOperator& a, const Tensor& b, const KrylovOptions& options = {});
/// Stabilized biconjugate gradients, for any square matrix.
FRIT_API Solution bicgstab(const LinearOperator& a, const Tensor& b, const KrylovOptions& options = {});
/// Conjugate gradients squared, for any square matrix.
FRIT_API Solution cgs(const LinearOperator& a, const Tensor& b, const KrylovOptions& options = {});
/// The quasi-minimal residual method, for any square matrix. It also multiplies with both operators' adjoints.
FRIT_API Solution qmr(const LinearOperator& a, const Tensor& b, const KrylovOptions& options = {});

/// The fields without a comment are those of `KrylovOptions`.
struct GmresOptions {
  Tensor x0 = {};
  double rtol = 1e-5;
  double atol = 0;
  std::int64_t restart = 20;                 ///< The steps of a cycle, each of which keeps a vector.
  std::optional<std::int64_t> maxiter = {};  ///< Counts cycles.
  std::optional<LinearOperator> preconditioner = {};
  bool check = true;
};
/// The restarted generalized minimal residual method, for any square matrix.
FRIT_API Solution gmres(const LinearOperator& a, const Tensor& b, const GmresOptions& options = {});

/// The fields without a comment are those of `KrylovOptions`.
struct LgmresOptions {
  Tensor x0 = {};
  double rtol = 1e-5;
  double atol = 0;
  std::int64_t inner_m = 30;                 ///< The Krylov steps of a cycle.
  std::int64_t outer_k = 3;                  ///< How many earlier cycles' corrections join them.
  std::optional<std::int64_t> maxiter = {};  ///< Counts cycles.
  std::optional<LinearOperator> preconditioner = {};
  bool check = true;
};
/// GMRES that also searches along its last corrections, which makes up for much of what restarts lose.
FRIT_API Solution lgmres(const LinearOperator& a, const Tensor& b, const LgmresOptions& options = {});

/// The fields without a comment are those of `KrylovOptions`.
struct RelaxationOptions {
  Tensor x0 = {};
  double rtol = 1e-5;
  double atol = 0;
  std::optional<std::int64_t> maxiter = {};
  double omega = 1;  ///< The weight of a correction, between 0 and 2.
  bool check = true;
};
/// Jacobi's iteration, which converges for a strictly diagonally dominant matrix.
FRIT_API Solution jacobi(const Matrix& a, const Tensor& b, const RelaxationOptions& options = {});
/// Successive over-relaxation, which converges for a positive definite matrix. With `omega` 1 it is Gauss-Seidel.
FRIT_API Solution sor(const Matrix& a, const Tensor& b, const RelaxationOptions& options = {});

}  // namespace frit::sparse
