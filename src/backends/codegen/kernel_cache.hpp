#pragma once

#include "backends/codegen/dispatch.hpp"

namespace frit::codegen {

// What `generate` gives, which must depend only on its arguments. Launches that differ only in their slots and
// parameters are generated once: a network's layers, and an optimizer's updates under every new batch size.
Kernels generate_once(const kernel::Launch& launch, const Target& target, const Generator& generate);

}  // namespace frit::codegen
