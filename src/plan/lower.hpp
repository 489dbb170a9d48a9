#pragma once

#include "graph/trace.hpp"
#include "kernel/backend.hpp"
#include "plan/steps.hpp"

namespace frit::plan {

// Turns a trace's nodes into steps. `params` is the number of their scalars.
Steps lower(const graph::Trace& trace, const graph::Dependencies& dependencies,
            const kernel::Capabilities& capabilities, int params, bool deterministic);

inline bool is_aligned(Scalar offset) { return offset.as<std::int64_t>() % kernel::Offset::alignment == 0; }

}  // namespace frit::plan
