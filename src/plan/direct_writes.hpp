#pragma once

#include "plan/steps.hpp"

namespace frit::plan {

// Where attention's gradients are only copied into the parts of one tensor, as they are behind a joint projection, has
// the kernel write them there itself.
void write_directly(Steps& lowered);

// Where a map's result is only copied into another order for a heavy step, as when attention's heads are merged, has
// the copy go in the map's order. The two can then share a kernel.
void reorder_copies(Steps& lowered);

}  // namespace frit::plan
