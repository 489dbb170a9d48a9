#pragma once

#include "backends/codegen/module.hpp"

namespace frit::codegen {

// The kernel for a launch without reductions and without an anchor op.
Kernel elementwise_kernel(const kernel::Launch& launch, const Target& target);

}  // namespace frit::codegen
