#pragma once

#include "plan/steps.hpp"

namespace frit::plan {

// Where attention's gradients are only copied into the parts of one tensor, as they are behind a joint projection, has
// the kernel write them there itself.
void write_directly(Steps& lowered);

}  // namespace frit::plan
