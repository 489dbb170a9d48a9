#pragma once

#include <cstdint>

#include "core/shape.hpp"

// The routines of the family `Sparse`. Values and dense matrices are all float32 or all float64, and no operand is
// empty. A structure is the int32 vector that `SparseLayout` describes.
namespace frit::kernel {

enum class SparseKind : std::uint8_t {
  // A structure, its values and x [columns, k] give y [rows, k] and, if there are pieces, their sums [pieces, k]. The
  // options are the layout.
  Product,
  // Like `Product`, but y is the int32 entry of the first largest term, or -1 in an empty row. NaN is the largest. The
  // pieces have their largest terms, and then those terms' entries.
  Winners,
  // A structure, each entry's row, u [rows, k] and v [columns, k] give each entry's u[row] . v[column]. The options are
  // the layout.
  Sampled,
  // The structures and values of a and b, a third structure, and each of its entries' rows give those entries of a b.
  // A GPU gets b transposed, and the CPU does not read the rows. The options are `MaskedSizes`.
  Masked,
  // A structure, its values, b [rows, k] and, on a GPU, a `TriangularSchedule` give x [rows, k]. The options are
  // `TriangularProblem`.
  Triangular,
};

// In order: where each row starts and the last ends; each entry's column; each piece's first entry and end; each long
// row's number, first piece and end. A row longer than `piece_length` is cut into pieces, so that no task is long.
struct SparseLayout {
  std::int64_t rows = 0, entries = 0, piece_length = 0, pieces = 0, long_rows = 0;

  [[nodiscard]] std::int64_t indices_at() const { return rows + 1; }
  [[nodiscard]] std::int64_t pieces_at() const { return indices_at() + entries; }
  [[nodiscard]] std::int64_t long_rows_at() const { return pieces_at() + 2 * pieces; }
  [[nodiscard]] std::int64_t size() const { return long_rows_at() + 3 * long_rows; }

  [[nodiscard]] Shape options() const { return {rows, entries, piece_length, pieces, long_rows}; }
  static SparseLayout from(const Shape& all) { return {all[0], all[1], all[2], all[3], all[4]}; }
};

struct MaskedSizes {
  std::int64_t rows = 0, columns = 0;
  std::int64_t right_rows = 0;  // Of b, as it is given.
  std::int64_t most_terms = 0;  // No entry has more.

  [[nodiscard]] Shape options() const { return {rows, columns, right_rows, most_terms}; }
  static MaskedSizes from(const Shape& all) { return {all[0], all[1], all[2], all[3]}; }
};

// The rows in an order in which they can be solved, each as its number, the first entry and the end of its part beside
// the diagonal, and its diagonal's entry. Steps follow, each as its first row in that order and the logarithm of the
// threads that share a row, and then the end of the last. A step's rows do not depend on each other.
struct TriangularSchedule {
  static constexpr std::int64_t most_sharing = 256;
  static constexpr std::int64_t step_threads = 1024;
};

struct TriangularProblem {
  static constexpr std::size_t stages_at = 4;

  std::int64_t rows = 0;
  bool lower = true, unit_diagonal = false, complex_values = false;
  // Each is one kernel, as three numbers: its first step, its workgroups, and the steps that each of those takes.
  Shape stages = {};

  [[nodiscard]] Shape options() const {
    Shape all{rows, std::int64_t{lower}, std::int64_t{unit_diagonal}, std::int64_t{complex_values}};
    all.append(stages.begin(), stages.end());
    return all;
  }
  static TriangularProblem from(const Shape& all) {
    return {all[0], all[1] != 0, all[2] != 0, all[3] != 0, Shape(all.begin() + stages_at, all.end())};
  }
};

}  // namespace frit::kernel
