#pragma once

#include "frit/tensor.hpp"

namespace frit::ops {

// Computes `x`, and has its back end keep no copies of it in other layouts, such as the CPU's packed weights.
FRIT_API void keep_no_derived_copies(const Tensor& x);

}  // namespace frit::ops
