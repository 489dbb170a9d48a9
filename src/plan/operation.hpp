#pragma once

#include <string_view>

#include "graph/node.hpp"
#include "plan/builder.hpp"

namespace frit::plan {

// A recorded call, as its lowering sees it. All of it is in the plan's key, so a lowering may branch on any of it.
struct Call {
  Values inputs;
  Values scalars;
  const graph::Attributes& attributes;
  const Shape& shape;
  DType dtype;
};

// An operation that can be lowered to steps.
struct Operation : graph::Op {
  // Returns one value, or a tuple's several. The planner rounds and reshapes them to what was recorded.
  using Lowering = Values (*)(const Operation& self, Builder& builder, const Call& call);
  Lowering lower;
};

}  // namespace frit::plan
