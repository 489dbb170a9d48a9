#pragma once

#include "frit/tensor.hpp"
#include "kernel/collective.hpp"

namespace frit::ops {

// Records `exchange`, off the tape, and returns its output. The input may be undefined. Each exchange of the process
// depends on the one before it, so none is dropped or overtaken, wherever the flushes fall.
FRIT_API Tensor record_exchange(std::unique_ptr<kernel::Exchange> exchange, const Tensor& input, const Shape& shape,
                                DType dtype, Device device);

// Runs the exchanges that have been recorded.
FRIT_API void flush_exchanges();

}  // namespace frit::ops
