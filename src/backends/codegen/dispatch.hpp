#pragma once

#include <functional>

#include "backends/codegen/module.hpp"

namespace frit::codegen {

// Kernels with the same code that start as one. Each has a range of the workgroups.
using Dispatch = std::vector<Kernel>;

struct Dispatches {
  std::vector<Dispatch> list;  // In order.
  std::int64_t workspace_bytes = 0;
};

using Generator = std::function<Kernels(const kernel::Launch&, const Target&)>;

// The generator for a back end without libraries.
Kernels generate_any(const kernel::Launch& launch, const Target& target);

// Generates a batch's kernels, and joins those with the same code, up to `most_members(kernel)` of them.
Dispatches dispatch(const kernel::Batch& batch, Target target, const Generator& generate,
                    const std::function<std::size_t(const Kernel&)>& most_members);

// Stands for all that a dialect's source depends on, within this process. It is far quicker to write than the source.
std::string code_key(const Kernel& kernel, std::size_t members);

}  // namespace frit::codegen
