#pragma once

#include "kernel/capabilities.hpp"
#include "plan/steps.hpp"

namespace frit::plan {

// Gives a library's matmul the kernel that reads its result, where the back end could run the two as one. Since this
// comes after fusion, running them in turn is no slower than without it.
void join_epilogues(std::vector<kernel::Launch>& launches, Steps& lowered, const kernel::Capabilities& capabilities);

}  // namespace frit::plan
