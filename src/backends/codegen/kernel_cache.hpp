#pragma once

#include "backends/codegen/dispatch.hpp"

namespace frit::codegen {

// What `generate` gives, which must depend only on its arguments. Launches that differ only in their slots and
// parameters are generated once: a network's layers, and an optimizer's updates under every new batch size.
Kernels generate_once(const kernel::Launch& launch, const Target& target, const Generator& generate);

// It only has to tell most launches apart, since a cache compares its entry in full.
std::uint64_t hash_of(const kernel::Launch& launch, const Target& target);

}  // namespace frit::codegen
