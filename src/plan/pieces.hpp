#pragma once

#include "kernel/capabilities.hpp"
#include "plan/steps.hpp"

namespace frit::plan {

// Padding, concatenation, rolls and the gradients of slices are lowered to writes of pieces. Where only element-wise
// steps and reductions read the whole, this has them read the pieces instead, so that the whole is never stored.
// That assumes the offsets of the views.
void read_pieces_in_place(Steps& lowered, const kernel::Capabilities& capabilities);

}  // namespace frit::plan
