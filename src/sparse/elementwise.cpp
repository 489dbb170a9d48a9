#include "ops/recording/axes.hpp"
#include "sparse/primitives.hpp"

namespace frit::sparse {
namespace {

enum class Kept : std::uint8_t { Union, Intersection };

// Combines the values that two matrices have at the same places. The result has the format of the first.
Matrix combine(std::string_view op, const Matrix& a, const Matrix& given, Kept kept,
               Tensor (*function)(const Operand&, const Operand&)) {
  if (a.shape() != given.shape()) fail<ShapeError>(op, ": shapes differ: ", a.shape(), " and ", given.shape());
  const Matrix b = given.to(a.format());
  if (pattern_of(a) == pattern_of(b)) return a.with_values(function(a.values(), b.values()));
  const Pattern& left = *pattern_of(a);
  const Pattern& right = *pattern_of(b);
  Positions starts{0};
  Positions indices;
  Positions from_left;
  Positions from_right;
  for (std::int64_t line = 0; line < left.rows(); ++line) {
    std::int32_t i = left.starts()[line];
    std::int32_t j = right.starts()[line];
    while (i < left.starts()[line + 1] || j < right.starts()[line + 1]) {
      const std::int32_t first = i < left.starts()[line + 1] ? left.indices()[i] : INT32_MAX;
      const std::int32_t second = j < right.starts()[line + 1] ? right.indices()[j] : INT32_MAX;
      const std::int32_t in_left = first <= second ? i++ : -1;
      const std::int32_t in_right = second <= first ? j++ : -1;
      if (kept == Kept::Intersection && first != second) continue;
      indices.push_back(std::min(first, second));
      from_left.push_back(in_left);
      from_right.push_back(in_right);
    }
    check_capacity(op, std::max(left.rows(), left.columns()), std::ssize(indices));
    starts.push_back(static_cast<std::int32_t>(indices.size()));
  }
  const auto aligned = [&](const Matrix& m, const Positions& entries) {
    return std::ssize(entries) == m.nnz() ? m.values() : values_or_zero(m.values(), IndexList(entries).on(m.device()));
  };
  const Tensor values = function(aligned(a, from_left), aligned(b, from_right));
  if (values.numel() == a.nnz()) return a.with_values(values);
  if (values.numel() == b.nnz()) return b.with_values(values);
  return MatrixAccess::make(std::make_shared<Pattern>(left.columns(), starts, indices), values, a.format());
}

// The elements of a dense tensor, which broadcasts, at the entries of `a`.
Tensor at_entries(std::string_view op, const Matrix& a, const Tensor& dense) {
  if (ops::rank_of(op, dense) == 0) return dense;
  const std::int64_t rows = dense.ndim() == 1 ? 1 : dense.size(0);
  const std::int64_t columns = dense.size(-1);
  if (dense.ndim() > 2 || (rows != 1 && rows != a.shape()[0]) || (columns != 1 && columns != a.shape()[1]))
    fail<ShapeError>(op, ": shape ", dense.shape(), " does not broadcast to a sparse matrix of shape ", a.shape());
  if (rows == 1 && columns == 1) return flatten(dense);
  if (rows == 1 || columns == 1) return take(flatten(dense), rows == 1 ? a.column_indices() : a.row_indices());
  return dense[{a.row_indices(), a.column_indices()}];
}

}  // namespace

Matrix operator+(const Matrix& a, const Matrix& b) { return combine("sparse.add", a, b, Kept::Union, add); }

Matrix operator-(const Matrix& a, const Matrix& b) { return combine("sparse.subtract", a, b, Kept::Union, subtract); }

Matrix operator-(const Matrix& a) { return a.with_values(-a.values()); }

Matrix operator*(const Matrix& a, const Matrix& b) {
  return combine("sparse.multiply", a, b, Kept::Intersection, multiply);
}

Matrix operator*(const Matrix& a, const Operand& factor) {
  if (factor.is_number()) return a.with_values(a.values() * factor);
  return a.with_values(a.values() * at_entries("sparse.multiply", a, factor.tensor()));
}

Matrix operator*(const Operand& factor, const Matrix& a) { return a * factor; }

Matrix operator/(const Matrix& a, const Operand& divisor) {
  if (divisor.is_number()) return a.with_values(a.values() / divisor);
  return a.with_values(a.values() / at_entries("sparse.divide", a, divisor.tensor()));
}

Matrix maximum(const Matrix& a, const Matrix& b) { return combine("sparse.maximum", a, b, Kept::Union, frit::maximum); }

Matrix minimum(const Matrix& a, const Matrix& b) { return combine("sparse.minimum", a, b, Kept::Union, frit::minimum); }

Matrix abs(const Matrix& a) { return a.with_values(abs(a.values())); }

Matrix scale(const Matrix& a, const Tensor& rows, const Tensor& columns) {
  if ((rows.defined() && rows.shape() != Shape{a.shape()[0]}) ||
      (columns.defined() && columns.shape() != Shape{a.shape()[1]}))
    fail<ShapeError>("sparse.scale: a matrix of shape ", a.shape(),
                     " needs a factor for each row, or each column, not ", rows.defined() ? text(rows.shape()) : "none",
                     " and ", columns.defined() ? text(columns.shape()) : "none");
  if (!rows.defined()) return columns.defined() ? a * columns : a;
  if (!columns.defined()) return a * expand_dims(rows, 1);
  // The factors are multiplied first, so that equal vectors keep a matrix symmetric to the last bit.
  return a.with_values(a.values() * (take(rows, a.row_indices()) * take(columns, a.column_indices())));
}

}  // namespace frit::sparse
