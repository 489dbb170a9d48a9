#pragma once

#include <functional>
#include <map>

#include "backends/codegen/module.hpp"

namespace frit::codegen {

// The kernels for a launch without an anchor op.
Kernels generate_fused(const kernel::Launch& launch, const Target& target);

// Space at the end of the workspace for `parts` partial results of a side sum. Each is dense over the axes that are not
// summed, and the operand addresses the first.
kernel::Operand partial_side_sums(const kernel::Launch& launch, int side_sum, std::int64_t parts, const Target& target,
                                  std::int64_t& workspace_end);

// The kernel that adds those up, given by instruction, for side sums over the same axes.
Kernel finish_side_sums(const kernel::Launch& launch, const std::map<int, kernel::Operand>& partials,
                        std::int64_t parts, const Target& target);

// A scalar, a vector of 4, or an array.
std::string results_type(DType dtype, int width);

// Declares `fn finish(at, results...)`, which runs the program of a launch with an anchor op on `width` neighbouring
// results from the row-major position `at`. Each has its `results_type`.
void add_epilogue(Module& module, const kernel::Launch& launch, int width, std::span<const DType> results);

// The launch that combines `parts` partial results for each row, and does the rest of `launch`'s work on rows.
// `partial` says where the partial results of an instruction are, if it has any.
kernel::Launch second_stage(const kernel::Launch& launch, std::int64_t parts,
                            const std::function<std::optional<kernel::Operand>(int)>& partial);

// The second kernel of split-K. It sums `parts` dense copies of an anchor op's result in the workspace, and
// runs the program on that.
Kernel finish_split_k(const kernel::Launch& launch, DType dtype, std::int64_t parts, const Target& target);

}  // namespace frit::codegen
