#pragma once

#include "backends/codegen/module.hpp"

// Kernels that reduce rows, and may pass over them again.
namespace frit::codegen {

// How the rows of a reduction are shared among threads.
struct RowLayout {
  std::int64_t threads = usual_threads;
  std::int64_t lanes = 1;    // Threads on one row.
  bool interleaved = false;  // Neighbouring threads have neighbouring rows.
  int width = 1;  // Neighbours that a thread takes at a time: rows if they are interleaved, or else elements.
  std::int64_t resident = 0;       // If not 0, each lane keeps this many pieces of the row in registers between passes.
  std::int64_t steps_at_once = 1;  // Of a loop over the row.
  std::int64_t parts = 1;          // Workgroups on one row.
  int cached = -1;                 // The load whose row stays in shared memory between passes.
  std::int64_t cached_bytes = 0;
  bool exclusive = false;  // A row's one thread combines with memory without atomics.
  // For side sums, only so many workgroups start, and each loops over its share of the rows. Otherwise it is 0.
  std::int64_t workgroups = 0;

  [[nodiscard]] int rows_per_thread() const { return interleaved ? width : 1; }
  [[nodiscard]] int piece() const { return interleaved ? 1 : width; }
  [[nodiscard]] std::int64_t teams() const { return threads / lanes; }
  [[nodiscard]] std::int64_t rows_per_group() const { return teams() * rows_per_thread(); }
};

RowLayout choose_layout(const kernel::Launch& launch, const Target& target);

// For a launch with side sums of its columns, if a row's threads can keep those in registers.
std::optional<RowLayout> layout_for_side_sums(const kernel::Launch& launch, const Target& target);

// Declares `combineSINK(own, thread, lane)`, which joins the totals that `lanes` neighbouring threads of a workgroup
// have for a reduction. The target has subgroups.
void declare_subgroup_combine(Module& module, const kernel::Launch& launch, int sink, const RowLayout& layout,
                              const Target& target);

// With several parts, each adds its number to the positions of the rows' results. The operand of a side sum gets one
// dense row of partial sums from each workgroup.
Kernel row_kernel(const kernel::Launch& launch, const RowLayout& layout, const Target& target);

}  // namespace frit::codegen
