#pragma once

#include <optional>
#include <variant>

#include "frit/ops/manipulation.hpp"
#include "frit/ops/matmul.hpp"

// Matrices are the last two axes, real or complex; the axes before them are a batch, and broadcast. Integers, bool and
// narrow floats give float32. A right-hand side with one axis is a vector, and with more it holds matrices.
//
// With `check`, a call waits for its result, and raises `LinAlgError` with the batch index if a matrix is not finite,
// singular or indefinite, or if an iteration does not converge. Without it nothing waits, and that matrix's results
// are NaN.
namespace frit::linalg {

using frit::diagonal;
using frit::matmul;
using frit::tensordot;
using frit::vecdot;

struct CheckOptions {
  bool check = true;
};

/// What stands for the matrix of a system.
enum class Transpose : std::uint8_t { None, Plain, Conjugate };

/// A view with the last two axes swapped.
FRIT_API Tensor matrix_transpose(const Tensor& a);
/// The conjugate transpose.
FRIT_API Tensor adjoint(const Tensor& a);
/// The cross product of the 3-vectors along `axis`.
FRIT_API Tensor cross(const Tensor& a, const Tensor& b, std::int64_t axis = -1);
/// The matrix of all products of two vectors' elements.
FRIT_API Tensor outer(const Tensor& a, const Tensor& b);
/// `a` times itself, `n` times. A negative power is one of the inverse.
FRIT_API Tensor matrix_power(const Tensor& a, std::int64_t n, const CheckOptions& options = {});

struct TraceOptions {
  std::int64_t offset = 0;
  std::optional<DType> dtype = {};  ///< By default as for `sum`.
};
/// The sum of the diagonal `offset` places above the main one.
FRIT_API Tensor trace(const Tensor& a, const TraceOptions& options = {});

struct LuFactors {
  Tensor lu;      ///< U, and below the diagonal L, whose own diagonal is ones.
  Tensor pivots;  ///< int32, from 0: in turn, row i was swapped with row `pivots[i]`.
};
/// The LU factorization with partial pivoting, packed for `lu_solve`. A singular matrix has one too.
FRIT_API LuFactors lu_factor(const Tensor& a, const CheckOptions& options = {});

struct Lu {
  Tensor p, l, u;
};
/// `a = p @ l @ u` with a permutation [m, m], a unit lower factor [m, k] and an upper one [k, n], for k = min(m, n).
FRIT_API Lu lu(const Tensor& a, const CheckOptions& options = {});

struct LuSolveOptions {
  Transpose trans = Transpose::None;
  bool check = true;
};
/// Solves `a @ x = b` with the factors of `a`.
FRIT_API Tensor lu_solve(const LuFactors& factors, const Tensor& b, const LuSolveOptions& options = {});

struct CholeskyOptions {
  bool upper = false;  ///< The factor is upper triangular, and only that triangle of the input is read.
  bool check = true;
};
/// The lower triangular `l` with `a = l @ adjoint(l)`, for a positive definite matrix.
FRIT_API Tensor cholesky(const Tensor& a, const CholeskyOptions& options = {});
/// Solves `a @ x = b` with the Cholesky factor of `a`.
FRIT_API Tensor cho_solve(const Tensor& factor, const Tensor& b, const CholeskyOptions& options = {});

enum class QrMode : std::uint8_t {
  Reduced,   ///< [m, k] and [k, n], for k = min(m, n).
  Complete,  ///< [m, m] and [m, n].
  R,         ///< `q` is undefined, and `r` is [k, n].
};
struct QrOptions {
  QrMode mode = QrMode::Reduced;
  bool check = true;
};
struct Qr {
  Tensor q, r;
};
/// `a = q @ r` with orthonormal columns in `q` and an upper triangular `r`, whose diagonal is real.
FRIT_API Qr qr(const Tensor& a, const QrOptions& options = {});

struct SvdOptions {
  bool full_matrices = true;  ///< `u` and `vh` are square, and not [m, k] and [k, n] for k = min(m, n).
  bool check = true;
};
struct Svd {
  Tensor u, s, vh;
};
/// `a = u @ diag(s) @ vh` with real, descending `s`.
FRIT_API Svd svd(const Tensor& a, const SvdOptions& options = {});
/// The singular values, descending.
FRIT_API Tensor svdvals(const Tensor& a, const CheckOptions& options = {});

struct Eig {
  Tensor eigenvalues;
  Tensor eigenvectors;  ///< As columns.
};
struct EighOptions {
  Tensor b = {};      ///< Positive definite, for `a @ v = w * b @ v`. Then `adjoint(v) @ b @ v` is the identity.
  bool lower = true;  ///< Which triangle is read.
  bool check = true;
};
/// The real, ascending eigenvalues and orthonormal eigenvectors of a symmetric or Hermitian matrix.
FRIT_API Eig eigh(const Tensor& a, const EighOptions& options = {});
/// The eigenvalues of `eigh`.
FRIT_API Tensor eigvalsh(const Tensor& a, const EighOptions& options = {});

struct EigOptions {
  Tensor b = {};  ///< For `a @ v = w * b @ v`. A singular one gives infinite eigenvalues.
  bool check = true;
};
/// The eigenvalues, in no order, and eigenvectors of length 1 of any square matrix. Both are always complex.
FRIT_API Eig eig(const Tensor& a, const EigOptions& options = {});
/// The eigenvalues of `eig`.
FRIT_API Tensor eigvals(const Tensor& a, const EigOptions& options = {});

/// A real form has 2 x 2 blocks on its diagonal for pairs of complex eigenvalues. Complex input has the complex form.
enum class SchurForm : std::uint8_t { Real, Complex };
struct SchurOptions {
  SchurForm output = SchurForm::Real;
  bool check = true;
};
struct Schur {
  Tensor t, z;
};
/// `a = z @ t @ adjoint(z)` with a unitary `z` and an upper triangular `t`. It has no gradient.
FRIT_API Schur schur(const Tensor& a, const SchurOptions& options = {});

struct Qz {
  Tensor aa, bb, q, z;
};
/// The generalized Schur form: `a = q @ aa @ adjoint(z)` and `b = q @ bb @ adjoint(z)`. It has no gradient.
FRIT_API Qz qz(const Tensor& a, const Tensor& b, const SchurOptions& options = {});

/// Solves `a @ x = b` for a square matrix.
FRIT_API Tensor solve(const Tensor& a, const Tensor& b, const CheckOptions& options = {});

struct TriangularOptions {
  bool lower = false;  ///< Which triangle is read.
  Transpose trans = Transpose::None;
  bool unit_diagonal = false;  ///< The diagonal is taken for ones, and not read.
  bool check = true;
};
/// Solves `a @ x = b` for a triangular matrix.
FRIT_API Tensor solve_triangular(const Tensor& a, const Tensor& b, const TriangularOptions& options = {});

/// How many diagonals lie below and above the main one.
struct Bandwidth {
  std::int64_t lower = 0;
  std::int64_t upper = 0;
};
/// Solves `a @ x = b` for the banded matrix with `a[i, j] = bands[upper + i - j, j]`.
FRIT_API Tensor solve_banded(Bandwidth width, const Tensor& bands, const Tensor& b, const CheckOptions& options = {});

struct RankOptions {
  /// Singular values up to `rtol` times the largest count as zero; by default max(m, n) times the dtype's epsilon. A
  /// tensor holds one for each matrix.
  std::optional<std::variant<double, Tensor>> rtol = {};
  bool check = true;
};
struct LeastSquares {
  Tensor solution;
  Tensor residuals;  ///< The squared length of each column of `b - a @ solution`.
  Tensor rank;
  Tensor singular_values;
};
/// The shortest `x` among those that bring `a @ x` closest to `b`.
FRIT_API LeastSquares lstsq(const Tensor& a, const Tensor& b, const RankOptions& options = {});
/// The Moore-Penrose pseudo-inverse.
FRIT_API Tensor pinv(const Tensor& a, const RankOptions& options = {});
/// How many singular values do not count as zero.
FRIT_API Tensor matrix_rank(const Tensor& a, const RankOptions& options = {});

/// The inverse.
FRIT_API Tensor inv(const Tensor& a, const CheckOptions& options = {});
/// The determinant; 0 for a singular matrix.
FRIT_API Tensor det(const Tensor& a, const CheckOptions& options = {});

struct SignAndLog {
  Tensor sign;
  Tensor logabsdet;
};
/// The determinant as `sign * exp(logabsdet)`, which does not overflow; 0 and -inf for a singular matrix.
FRIT_API SignAndLog slogdet(const Tensor& a, const CheckOptions& options = {});

struct VectorNormOptions {
  double ord = 2;  ///< Any power. 0 counts the non-zero elements, and infinities give the extreme magnitudes.
  bool keepdims = false;
};
/// The norm of the elements along `axes`.
FRIT_API Tensor vector_norm(const Tensor& x, const Axes& axes = {}, const VectorNormOptions& options = {});

enum class NamedNorm : std::uint8_t { Frobenius, Nuclear };
/// As a number, 1, 2 or infinity, or their negatives, which take the minimum in place of the maximum.
using MatrixOrder = std::variant<NamedNorm, double>;
struct MatrixNormOptions {
  MatrixOrder ord = NamedNorm::Frobenius;
  bool keepdims = false;
  bool check = true;  ///< For the norms that take singular values.
};
/// The norm of each matrix.
FRIT_API Tensor matrix_norm(const Tensor& a, const MatrixNormOptions& options = {});

struct NormOptions {
  std::optional<MatrixOrder> ord = {};  ///< By default the Euclidean length of all the elements.
  bool keepdims = false;
};
/// NumPy's `norm`: that of vectors along one axis, or of matrices in two.
FRIT_API Tensor norm(const Tensor& x, const Axes& axes = {}, const NormOptions& options = {});

struct ConditionOptions {
  MatrixOrder ord = 2.0;
  bool check = true;
};
/// The norm of `a` times that of its inverse; infinite for a singular matrix.
FRIT_API Tensor cond(const Tensor& a, const ConditionOptions& options = {});

}  // namespace frit::linalg
