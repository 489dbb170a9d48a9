#pragma once

#include "kernel/capabilities.hpp"
#include "plan/steps.hpp"

namespace frit::plan {

// A matmul of one row takes little longer than starting a kernel. This gives it the launch that makes that row, such as
// a norm or a gate, if nothing else reads the row.
void join_prologues(std::vector<kernel::Launch>& launches, const std::vector<Storage>& storages,
                    const kernel::Capabilities& capabilities);

}  // namespace frit::plan
