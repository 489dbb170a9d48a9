#pragma once

#include "kernel/launch.hpp"
#include "plan/fusion.hpp"

namespace frit::plan {

// Writes a group's kernel program. Its operands name storages, not yet slots.
kernel::Launch assemble(const Steps& lowered, const Group& group);

}  // namespace frit::plan
