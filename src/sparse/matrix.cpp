#include <algorithm>

#include "ops/array/indexed.hpp"
#include "ops/runtime/host.hpp"
#include "sparse/assembly.hpp"
#include "sparse/primitives.hpp"

namespace frit::sparse {
namespace {

// The entries for which `keeps(row, column, entry)` holds.
template <class Keeps>
Matrix filtered(const Matrix& a, const Keeps& keeps) {
  const Pattern& pattern = *pattern_of(a);
  const bool by_columns = a.format() == Format::Csc;
  Positions starts{0};
  Positions indices;
  Positions kept;
  for (std::int64_t line = 0; line < pattern.rows(); ++line) {
    for (std::int32_t k = pattern.starts()[line]; k < pattern.starts()[line + 1]; ++k) {
      const std::int32_t index = pattern.indices()[k];
      if (!(by_columns ? keeps(index, line, k) : keeps(line, index, k))) continue;
      indices.push_back(index);
      kept.push_back(k);
    }
    starts.push_back(static_cast<std::int32_t>(kept.size()));
  }
  if (std::ssize(kept) == a.nnz()) return a;
  return MatrixAccess::make(std::make_shared<Pattern>(pattern.columns(), starts, indices),
                            take(a.values(), IndexList(kept).on(a.device())), a.format());
}

}  // namespace

Matrix::Matrix()
    : Matrix(std::make_shared<Pattern>(0, Positions{0}, Positions{}), ops::Blank({0}, float32).tensor, Format::Csr) {}

Matrix::Matrix(std::shared_ptr<const Pattern> pattern, Tensor values, Format format)
    : pattern_(std::move(pattern)),
      values_(std::move(values)),
      shape_{pattern_->rows(), pattern_->columns()},
      format_(format) {
  if (format == Format::Csc) std::swap(shape_[0], shape_[1]);
}

Tensor Matrix::indptr() const { return pattern_->starts(device()); }

Tensor Matrix::indices() const { return pattern_->indices(device()); }

Tensor Matrix::row_indices() const { return format_ == Format::Csc ? indices() : pattern_->entry_rows().on(device()); }

Tensor Matrix::column_indices() const {
  return format_ == Format::Csc ? pattern_->entry_rows().on(device()) : indices();
}

// A view would be copied again for every product.
Matrix Matrix::with_values(const Tensor& values) const {
  return {pattern_, contiguous(checked_values("sparse.with_values", values, nnz())), format_};
}

Matrix Matrix::to(Format format) const {
  if ((format == Format::Csc) == (format_ == Format::Csc)) return {pattern_, values_, format};
  return {pattern_->transposed(), transposed_values(pattern_, values_), format};
}

Matrix Matrix::to(DType dtype) const {
  if (!is_inexact(dtype)) fail<DTypeError>("sparse.to: a sparse matrix holds real or complex floats, not ", dtype);
  return {pattern_, values_.to(dtype), format_};
}

Matrix Matrix::to(Device device) const { return {pattern_, values_.to(device), format_}; }

Tensor Matrix::to_dense() const {
  check_shape("sparse.to_dense", shape_);
  const DType position = numel(shape_) <= INT32_MAX ? int32 : int64;
  const Tensor places = row_indices().to(position) * shape_[1] + column_indices();
  return reshape(ops::store_at(zeros({numel(shape_)}, {dtype(), device()}), 0, places, values_), shape_);
}

Matrix transpose(const Matrix& a) {
  return MatrixAccess::make(pattern_of(a), a.values(), a.format() == Format::Csc ? Format::Csr : Format::Csc);
}

Matrix conj(const Matrix& a) { return a.with_values(conj(a.values())); }

Matrix tril(const Matrix& a, std::int64_t offset) {
  return filtered(a, [&](std::int64_t row, std::int64_t column, std::int32_t) { return column - row <= offset; });
}

Matrix triu(const Matrix& a, std::int64_t offset) {
  return filtered(a, [&](std::int64_t row, std::int64_t column, std::int32_t) { return column - row >= offset; });
}

Matrix eliminate_zeros(const Matrix& a) {
  const std::vector<bool> stays = (a.values() != 0).to_vector<bool>();
  return filtered(a, [&](std::int64_t, std::int64_t, std::int32_t entry) { return stays[entry]; });
}

Tensor diagonal(const Matrix& a, std::int64_t offset) {
  const Pattern& pattern = *pattern_of(a);
  offset = std::clamp(offset, -a.shape()[0], a.shape()[1]) * (a.format() == Format::Csc ? -1 : 1);
  Positions entries;
  for (std::int64_t row = std::max<std::int64_t>(-offset, 0); row < pattern.rows() && row + offset < pattern.columns();
       ++row)
    entries.push_back(pattern.entry_at(row, row + offset));
  return values_or_zero(a.values(), IndexList(entries).on(a.device()));
}

}  // namespace frit::sparse
