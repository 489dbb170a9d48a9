#pragma once

#include <vector>

#include "kernel/launch.hpp"

namespace frit::plan {

// Among neighbouring launches that do not depend on each other, puts those with the same program into one batch. An
// optimizer's updates become one launch this way. The operands still name storages.
std::vector<kernel::Batch> form_batches(std::vector<kernel::Launch> launches);

}  // namespace frit::plan
