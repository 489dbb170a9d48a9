#pragma once

#include "backends/codegen/routines.hpp"
#include "backends/codegen/template.hpp"
#include "kernel/routines/dense.hpp"

namespace frit::codegen {

// A batch of matrices in an operand. It counts real or complex numbers, and its strides may be negative.
struct MatrixView {
  kernel::Operand operand;
  std::int64_t step = 0;  // From one matrix to the next.
  std::int64_t down = 0, across = 0;
  std::int64_t first = 0;
  bool conjugated = false;

  // The part that starts at an element.
  [[nodiscard]] MatrixView from(std::int64_t row, std::int64_t column) const {
    return {operand, step, down, across, first + row * down + column * across, conjugated};
  }
  [[nodiscard]] MatrixView transposed() const { return {operand, step, across, down, first, conjugated}; }
  [[nodiscard]] MatrixView adjoint() const { return {operand, step, across, down, first, !conjugated}; }
  [[nodiscard]] MatrixView upside_down(std::int64_t rows) const {
    return {operand, step, -down, across, first + (rows - 1) * down, conjugated};
  }
};

inline MatrixView column_major(const kernel::Operand& operand, std::int64_t rows, std::int64_t columns) {
  return {operand, rows * columns, 1, rows};
}
inline MatrixView row_major(const kernel::Operand& operand, std::int64_t rows, std::int64_t columns) {
  return {operand, rows * columns, columns, 1};
}

// Collects one kernel of a dense routine. Its files see the real type `T` and the elements' type `S`.
class DenseKernel {
 public:
  DenseKernel(const Target& target, DType dtype, bool is_complex);

  // The function `NAME_at(matrix, row, column)`, and with `writes` also `NAME_put`.
  DenseKernel& reads(std::string_view name, const MatrixView& view) { return declare(name, view, false); }
  DenseKernel& writes(std::string_view name, const MatrixView& view) { return declare(name, view, true); }
  // `$NAME` loads from the operand, or stores to it, from the position `$NAME_START` on.
  DenseKernel& loads(std::string_view name, const kernel::Operand& operand);
  DenseKernel& stores(std::string_view name, const kernel::Operand& operand);
  // An argument of type `Index`, or of type `T`.
  DenseKernel& size(std::string_view name, std::int64_t value) { return set(name, module_.size(value)); }
  DenseKernel& real(std::string_view name, double value) { return set(name, module_.constant(value, dtype_)); }
  template <class Value>
  DenseKernel& set(std::string_view name, const Value& value) {
    variables_.set(name, value);
    return *this;
  }
  DenseKernel& include(std::string_view file);

  // The file's function `work` is the entry.
  Kernel finish(std::string_view file, std::int64_t threads, std::int64_t workgroups);

 private:
  DenseKernel& declare(std::string_view name, const MatrixView& view, bool written);

  Module module_;
  Template variables_;
  DType dtype_;
  bool is_complex_;
};

// lavapipe ends a thread's loops after 65,535 turns in all. This leaves room for those that are not counted.
inline constexpr std::int64_t most_loop_turns = 50000;

Kernel copy_elements(const kernel::Operand& source, const kernel::Operand& result, std::int64_t count,
                     const Target& target);
// Ones at the multiples of `spacing` within each `period`, if that is not 0, and zeros elsewhere.
Kernel fill_elements(const kernel::Operand& result, std::int64_t count, std::int64_t period, std::int64_t spacing,
                     const Target& target);

// Of the square matrices in `result`.
Kernel clear_above_diagonal(const kernel::DenseProblem& problem, const kernel::Operand& result, const Target& target);

Kernels generate_jacobi(const kernel::DenseProblem& problem, const kernel::AnchorOp& anchor, const Target& target);

}  // namespace frit::codegen
