#pragma once

#include "graph/trace.hpp"
#include "kernel/backend.hpp"
#include "plan/steps.hpp"

namespace frit::plan {

// What a plan is wanted for, besides its trace.
struct Request {
  Device device;
  std::span<const Scalar> params;  // The scalars of the trace's nodes, in order.
  bool deterministic;
  bool may_assume_offsets;
  bool may_take_shortcuts = true;
};

// Turns a trace's nodes into steps.
Steps lower(const graph::Trace& trace, const graph::Dependencies& dependencies,
            const kernel::Capabilities& capabilities, const Request& request);

inline bool is_aligned(Scalar offset) { return offset.as<std::int64_t>() % kernel::Offset::alignment == 0; }

}  // namespace frit::plan
