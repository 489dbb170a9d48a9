#pragma once

#include <exception>

#include "graph/trace.hpp"

namespace frit::plan {

// Computes the trace's held nodes with a cached or new plan, and publishes them. All memory is reserved before the
// first write, so after an exception every input is as it was. A run that is interrupted once it has overwritten an
// input has to be completed: it takes the trace to a thread of its own, and the interruption is returned.
std::exception_ptr execute(graph::Trace& trace, std::span<const graph::NodeRef> roots, Device device);

}  // namespace frit::plan
