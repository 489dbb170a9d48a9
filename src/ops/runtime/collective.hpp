#pragma once

#include "frit/tensor.hpp"
#include "kernel/collective.hpp"

namespace frit::ops {

// Records `collective`, off the tape, and returns its output. The input may be undefined. Each collective of the
// process depends on the one before it, so none is dropped or overtaken, wherever the flushes fall.
FRIT_API Tensor record_collective(std::unique_ptr<kernel::Collective> collective, const Tensor& input,
                                  const Shape& shape, DType dtype, Device device);

// Runs the collectives that have been recorded.
FRIT_API void flush_collectives();

}  // namespace frit::ops
