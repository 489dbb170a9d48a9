#pragma once

#include <array>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "frit/sparse.hpp"
#include "kernel/routines/sparse.hpp"

namespace frit::sparse {

using Positions = std::vector<std::int32_t>;
using PatternRef = std::shared_ptr<const Pattern>;

// A value that the first thread to need it makes.
template <class T>
class Lazy {
 public:
  template <class Make>
  const T& get(const Make& make) const {
    const std::scoped_lock lock(mutex_);
    if (!value_) value_ = std::make_unique<const T>(make());
    return *value_;
  }

 private:
  mutable std::mutex mutex_;
  mutable std::unique_ptr<const T> value_;
};

// int32 numbers on the host, with a copy on each device that has needed them.
class IndexList {
 public:
  explicit IndexList(std::initializer_list<std::span<const std::int32_t>> parts);
  explicit IndexList(const Positions& numbers) : IndexList({std::span(numbers)}) {}

  [[nodiscard]] std::span<const std::int32_t> host() const { return host_; }
  [[nodiscard]] Tensor on(Device device) const;

 private:
  struct Copies {
    std::mutex mutex;
    Tensors tensors;  // The CPU's is first, and holds `host_`.
  };

  std::span<const std::int32_t> host_;
  std::shared_ptr<Copies> copies_ = std::make_shared<Copies>();
};

struct TriangularAnalysis {
  IndexList schedule;
  Shape stages;
};

// Where the entries lie, row by row, and all that follows from it. A `Matrix` has them in order and distinct, but
// products with dense matrices need neither.
class Pattern : public std::enable_shared_from_this<Pattern> {
 public:
  Pattern(std::int64_t columns, const Positions& starts, const Positions& indices);

  [[nodiscard]] std::int64_t rows() const { return layout_.rows; }
  [[nodiscard]] std::int64_t columns() const { return columns_; }
  [[nodiscard]] std::int64_t entries() const { return layout_.entries; }
  [[nodiscard]] std::int64_t longest_row() const { return longest_row_; }
  [[nodiscard]] const kernel::SparseLayout& layout() const { return layout_; }

  [[nodiscard]] std::span<const std::int32_t> starts() const { return structure_.host().first(rows() + 1); }
  [[nodiscard]] std::span<const std::int32_t> indices() const {
    return structure_.host().subspan(rows() + 1, entries());
  }
  // The first entry of `row` whose column is at least `column`, or the row's end.
  [[nodiscard]] std::int32_t find(std::int64_t row, std::int64_t column) const;
  // The entry there, or -1.
  [[nodiscard]] std::int32_t entry_at(std::int64_t row, std::int64_t column) const;

  [[nodiscard]] Tensor structure(Device device) const { return structure_.on(device); }
  [[nodiscard]] Tensor starts(Device device) const { return structure(device)[Slice{0, rows() + 1}]; }
  [[nodiscard]] Tensor indices(Device device) const {
    return structure(device)[Slice{rows() + 1, layout_.pieces_at()}];
  }
  [[nodiscard]] Tensor row_lengths(Device device) const;
  [[nodiscard]] const IndexList& entry_rows() const;

  [[nodiscard]] PatternRef transposed() const;
  // For each entry of the transpose, the one that it is here.
  [[nodiscard]] const IndexList& transposing_order() const;

  // The first row without an entry on the diagonal, or -1.
  [[nodiscard]] std::int64_t first_missing_diagonal() const;
  [[nodiscard]] const TriangularAnalysis& triangular_analysis(bool lower) const;

 private:
  IndexList lay_out(const Positions& starts, const Positions& indices);

  std::int64_t columns_;
  std::int64_t longest_row_ = 0;
  kernel::SparseLayout layout_;
  IndexList structure_;
  std::weak_ptr<const Pattern> transpose_of_;
  Lazy<PatternRef> transposed_;
  Lazy<IndexList> transposing_order_;
  Lazy<IndexList> entry_rows_;
  Lazy<std::int64_t> first_missing_diagonal_;
  std::array<Lazy<TriangularAnalysis>, 2> triangular_analyses_;
};

// Raises if a matrix of that size could not be addressed with int32.
void check_capacity(std::string_view op, std::int64_t lines, std::int64_t entries);

// Where each of the `count` keys starts once `keys` are in order, and where the last one ends.
Positions key_starts(std::span<const std::int32_t> keys, std::int64_t count);
// The positions that sort `keys` stably, given their `starts`.
Positions sorting_order(std::span<const std::int32_t> keys, Positions starts);

// CSC has the pattern of its transpose.
struct MatrixAccess {
  static const PatternRef& pattern(const Matrix& a) { return a.pattern_; }
  static Matrix make(PatternRef pattern, Tensor values, Format format = Format::Csr) {
    return {std::move(pattern), std::move(values), format};
  }
};

inline const PatternRef& pattern_of(const Matrix& a) { return MatrixAccess::pattern(a); }

}  // namespace frit::sparse
