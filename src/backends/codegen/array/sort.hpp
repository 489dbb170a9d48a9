#pragma once

#include "backends/codegen/module.hpp"

namespace frit::codegen {

// For any keys. Its passes grow with the logarithm of a row's length.
Kernels merge_sort(const kernel::ArgSort& op, const kernel::AnchorOp& anchor, const Target& target);

// For int32 keys, in four passes.
Kernels radix_sort(const kernel::ArgSort& op, const kernel::AnchorOp& anchor, const Target& target);

}  // namespace frit::codegen
