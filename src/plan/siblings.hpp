#pragma once

#include "kernel/capabilities.hpp"
#include "plan/steps.hpp"

namespace frit::plan {

// Runs neighbouring matmuls as one, where the plan computes their operands anyway and can lay them side by side. Those
// are the matmuls that share an operand, such as attention's three projections and their weights' gradients, and those
// whose results are only added up, such as the gradients of that input.
void join_siblings(Steps& lowered, const kernel::Capabilities& capabilities);

}  // namespace frit::plan
