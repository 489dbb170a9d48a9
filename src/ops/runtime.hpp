#pragma once

#include "frit/tensor.hpp"

namespace frit::ops {

// Raises `IndexError` if a kernel on `device` has met a bad index since this was last called.
void raise_fault(Device device);

// A zero-rank bool tensor: whether the work recorded so far meets a bad index that has not been raised.
Tensor fault_flag(Device device);

}  // namespace frit::ops
