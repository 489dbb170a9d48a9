#pragma once

#include "graph/trace.hpp"

namespace frit::plan {

// Computes the trace's held nodes with a cached or new plan, and gives each its buffer. All memory is reserved before
// the first write, so a failure leaves every input as it was.
void execute(const graph::Trace& trace, Device device);

}  // namespace frit::plan
