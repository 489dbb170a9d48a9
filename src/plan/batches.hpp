#pragma once

#include <vector>

#include "plan/steps.hpp"

namespace frit::plan {

// Under autocast each layer begins by narrowing its weights, which on a GPU takes little longer than starting the
// kernel. This moves such casts of the plan's inputs up to an earlier one, while that adds little to the memory in use.
void gather_casts(std::vector<kernel::Launch>& launches, const std::vector<Storage>& storages);

// Among neighbouring launches that do not depend on each other, puts those with the same program into one batch. An
// optimizer's updates become one launch this way. The operands still name storages.
std::vector<kernel::Batch> form_batches(std::vector<kernel::Launch> launches, const std::vector<Storage>& storages);

}  // namespace frit::plan
