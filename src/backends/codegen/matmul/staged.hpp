#pragma once

#include "backends/codegen/matmul/problem.hpp"

// CUDA's tensor-core matmuls, for a grouped matmul or for a library's matmul with a program. They stage a tile of
// rounded results in shared memory, where the program finds them.
namespace frit::codegen {

// A factor, as the copy instructions take it: its lines are contiguous and aligned.
struct StagedFactor {
  kernel::Operand operand;
  bool along_k = false;
  std::int64_t count = 0;  // Of its rows or columns.
  std::int64_t pitch = 0, batch_stride = 0;
};

struct StagedProblem {
  // None if the kernels do not take the launch.
  static std::optional<StagedProblem> of(const kernel::Launch& launch);

  Sizes sizes;             // For a gated pair, `n` is the width of one half.
  std::int64_t depth = 0;  // Of the whole factors.
  StagedFactor a, b;
  std::optional<kernel::Operand> bias, ends;
  int halves = 1;
  bool reduces_columns = false;
  kernel::Launch launch;  // Its program has the results of both halves as anchor results.
};

Kernels multiply_staged(const StagedProblem& problem, const Target& target);

}  // namespace frit::codegen
