#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "frit/tensor.hpp"

// Sparse matrices. The host analyses a pattern, once; the values stay on their device, and carry the gradients.
namespace frit::sparse {

class Pattern;
struct MatrixAccess;

/// CSR and COO keep their entries row by row, and CSC column by column.
enum class Format : std::uint8_t { Csr, Csc, Coo };

/// An immutable matrix of real or complex floats, whose entries are in order and distinct. Copies are cheap, and share
/// what has been learned about the pattern. Rows, columns and entries together stay below 2^31.
class FRIT_API Matrix {
 public:
  /// A matrix without rows and columns, on the CPU.
  Matrix();

  [[nodiscard]] const Shape& shape() const { return shape_; }
  /// The number of stored entries, which may include zeros.
  [[nodiscard]] std::int64_t nnz() const { return values_.numel(); }
  [[nodiscard]] Format format() const { return format_; }
  [[nodiscard]] DType dtype() const { return values_.dtype(); }
  [[nodiscard]] Device device() const { return values_.device(); }

  /// The entries' values, in the format's order.
  [[nodiscard]] const Tensor& values() const { return values_; }
  /// Where each row starts among the entries, and where the last one ends, in int32. For CSC, each column.
  [[nodiscard]] Tensor indptr() const;
  /// Each entry's column, in int32. For CSC, its row.
  [[nodiscard]] Tensor indices() const;
  /// Each entry's row, in int32.
  [[nodiscard]] Tensor row_indices() const;
  /// Each entry's column, in int32.
  [[nodiscard]] Tensor column_indices() const;

  /// The same pattern with other values, such as `exp(a.values())`. Nothing is analysed again or waited for.
  [[nodiscard]] Matrix with_values(const Tensor& values) const;
  /// The matrix in another format.
  [[nodiscard]] Matrix to(Format format) const;
  /// The matrix in another floating-point or complex dtype.
  [[nodiscard]] Matrix to(DType dtype) const;
  /// The matrix on another device. This evaluates its values.
  [[nodiscard]] Matrix to(Device device) const;
  /// The matrix as a tensor.
  [[nodiscard]] Tensor to_dense() const;

 private:
  friend struct MatrixAccess;
  Matrix(std::shared_ptr<const Pattern> pattern, Tensor values, Format format);

  std::shared_ptr<const Pattern> pattern_;
  Tensor values_;
  Shape shape_;
  Format format_;
};

// A new matrix is on the device of its values, and integers and bool become float32. The indices may have any integer
// dtype and device. They are evaluated and checked; entries are sorted, and duplicates summed.

/// The matrix whose row i has the entries from `indptr[i]` up to `indptr[i + 1]`, in the columns `indices`.
FRIT_API Matrix csr_matrix(const Tensor& values, const Tensor& indices, const Tensor& indptr, const Shape& shape);
/// The matrix whose column j has the entries from `indptr[j]` up to `indptr[j + 1]`, in the rows `indices`.
FRIT_API Matrix csc_matrix(const Tensor& values, const Tensor& indices, const Tensor& indptr, const Shape& shape);
/// The matrix with `values[k]` at `rows[k]` and `columns[k]`.
FRIT_API Matrix coo_matrix(const Tensor& values, const Tensor& rows, const Tensor& columns, const Shape& shape);
/// The elements of a dense matrix that are not zero, as CSR. This evaluates `x`.
FRIT_API Matrix from_dense(const Tensor& x);
/// The identity, as CSR.
FRIT_API Matrix identity(std::int64_t size, const TensorOptions& options = {});
/// The CSR matrix with each of `diagonals` its offset above the main one. A single element fills its diagonal.
FRIT_API Matrix diags(const Tensors& diagonals, const std::vector<std::int64_t>& offsets, const Shape& shape);

/// The transpose, which copies nothing: CSR and COO become CSC, and CSC becomes CSR.
FRIT_API Matrix transpose(const Matrix& a);
/// The complex conjugate.
FRIT_API Matrix conj(const Matrix& a);
/// The entries on and below the diagonal `offset`.
FRIT_API Matrix tril(const Matrix& a, std::int64_t offset = 0);
/// The entries on and above the diagonal `offset`.
FRIT_API Matrix triu(const Matrix& a, std::int64_t offset = 0);
/// The entries that are not zero. This evaluates the values.
FRIT_API Matrix eliminate_zeros(const Matrix& a);
/// The diagonal `offset` places above the main one, as a dense vector.
FRIT_API Tensor diagonal(const Matrix& a, std::int64_t offset = 0);

/// `a` times a vector, or times a dense matrix, whose leading axes are a batch. It does not wait for the device. The
/// values of CSC are reordered for every product, so convert it first for many.
FRIT_API Tensor matmul(const Matrix& a, const Tensor& x);
/// A vector or a dense matrix, whose leading axes are a batch, times `a`.
FRIT_API Tensor matmul(const Tensor& x, const Matrix& a);
/// The product as CSR, with an entry wherever two entries meet.
FRIT_API Matrix matmul(const Matrix& a, const Matrix& b);
/// The dense product of `x` and `y`, computed only at the entries of `pattern`.
FRIT_API Matrix sampled_matmul(const Matrix& pattern, const Tensor& x, const Tensor& y);

struct TriangularOptions {
  bool lower = true;           ///< Which triangle is read. Entries in the other are ignored.
  bool unit_diagonal = false;  ///< The diagonal counts as ones.
  /// Waits for the values, and raises `LinAlgError` for a zero on the diagonal or a value that is not finite.
  bool check = true;
};
/// Solves a triangular system for a vector or the columns of a matrix. The analysis stays with the pattern.
FRIT_API Tensor solve_triangular(const Matrix& a, const Tensor& b, const TriangularOptions& options = {});

/// The sum, on the union of the patterns.
FRIT_API Matrix operator+(const Matrix& a, const Matrix& b);
/// The difference, on the union of the patterns.
FRIT_API Matrix operator-(const Matrix& a, const Matrix& b);
/// The negated entries.
FRIT_API Matrix operator-(const Matrix& a);
/// The element-wise product, on the intersection of the patterns.
FRIT_API Matrix operator*(const Matrix& a, const Matrix& b);
/// The entries times a number, or times a dense tensor that broadcasts to the matrix.
FRIT_API Matrix operator*(const Matrix& a, const Operand& factor);
/// The same, with the factor first.
FRIT_API Matrix operator*(const Operand& factor, const Matrix& a);
/// The entries divided by a number, or by a dense tensor that broadcasts to the matrix.
FRIT_API Matrix operator/(const Matrix& a, const Operand& divisor);
/// The element-wise maximum, on the union of the patterns.
FRIT_API Matrix maximum(const Matrix& a, const Matrix& b);
/// The element-wise minimum, on the union of the patterns.
FRIT_API Matrix minimum(const Matrix& a, const Matrix& b);
/// The entries' magnitudes.
FRIT_API Matrix abs(const Matrix& a);

// Reductions give dense tensors, over one axis or both. The zeros that are not stored take part.

/// The sum.
FRIT_API Tensor sum(const Matrix& a, std::optional<std::int64_t> axis = {});
/// The mean.
FRIT_API Tensor mean(const Matrix& a, std::optional<std::int64_t> axis = {});
/// The largest element, or NaN if there is one.
FRIT_API Tensor max(const Matrix& a, std::optional<std::int64_t> axis = {});
/// The smallest element, or NaN if there is one.
FRIT_API Tensor min(const Matrix& a, std::optional<std::int64_t> axis = {});

enum class Norm : std::uint8_t { Frobenius, One, Infinity };
/// The matrix norm or, along an axis, the vector norms; `Frobenius` is then the Euclidean one.
FRIT_API Tensor norm(const Matrix& a, Norm kind = Norm::Frobenius, std::optional<std::int64_t> axis = {});

/// diag(rows) a diag(columns). An undefined vector stands for ones.
FRIT_API Matrix scale(const Matrix& a, const Tensor& rows, const Tensor& columns);

struct Equilibration {
  Matrix matrix;  ///< `scale(a, rows, columns)`.
  Tensor rows;
  Tensor columns;
};
struct EquilibrateOptions {
  std::int64_t iterations = 10;
};
/// Ruiz's scaling, which brings the largest magnitude in each row and column towards 1, and keeps symmetry.
FRIT_API Equilibration equilibrate(const Matrix& a, const EquilibrateOptions& options = {});

/// The two elements of largest magnitude among every four neighbours in a row, as CSR. This evaluates `x`.
FRIT_API Matrix prune_2_4(const Tensor& x);

/// Reads a Matrix Market file, which may be gzipped, as COO. By default it gives float32 or complex64.
FRIT_API Matrix read_matrix_market(const std::filesystem::path& path, const TensorOptions& options = {});

enum class Symmetry : std::uint8_t { General, Symmetric, SkewSymmetric, Hermitian };
struct MatrixMarketOptions {
  Symmetry symmetry = Symmetry::General;  ///< The matrix must have it. Only the lower triangle is then written.
  std::string comment = {};
};
/// Writes a Matrix Market file, gzipped if its name ends in ".gz". If that fails, a file that was there stays whole.
FRIT_API void write_matrix_market(const Matrix& a, const std::filesystem::path& path,
                                  const MatrixMarketOptions& options = {});

}  // namespace frit::sparse
