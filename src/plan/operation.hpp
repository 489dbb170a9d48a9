#pragma once

#include <string_view>

#include "graph/node.hpp"
#include "plan/builder.hpp"

namespace frit::plan {

struct Operation;

// A recorded call, as its lowering sees it. All of it is in the plan's key, so a lowering may branch on any of it.
struct Call {
  const Operation& op;
  Values inputs;
  Values scalars;
  const graph::Attributes& encoded_attributes;  // See `OperationWith`.
  const Shape& shape;
  DType dtype;
};

// An operation that can be lowered to steps.
struct Operation : Op {
  // Returns one value, or a tuple's several. The planner rounds and reshapes them to what was recorded.
  using Lowering = Values (*)(Builder& builder, const Call& call);
  Lowering lower;
};

}  // namespace frit::plan
