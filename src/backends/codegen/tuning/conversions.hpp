#pragma once

#include <functional>

#include "kernel/backend.hpp"

namespace frit::codegen {

using CompileConversions =
    std::function<std::unique_ptr<kernel::Executable>(const std::vector<kernel::Batch>&, int slots, bool natively)>;

// Whether a device's own conversions to and from a 16-bit float give what integer arithmetic gives: for ties,
// subnormals and NaN too. Drivers may truncate, flush to zero, or drop a conversion that is undone at once.
bool converts_rightly(kernel::Backend& backend, DType dtype, const CompileConversions& compile);

// Whether a plan converts to or from that dtype.
bool uses_dtype(const std::vector<kernel::Batch>& plan, DType dtype);

}  // namespace frit::codegen
