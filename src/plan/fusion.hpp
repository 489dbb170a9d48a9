#pragma once

#include <vector>

#include "kernel/backend.hpp"
#include "plan/domain.hpp"
#include "plan/steps.hpp"

namespace frit::plan {

// Steps that run as one kernel.
struct Group {
  std::vector<int> steps;  // Ascending.
  Domain domain;
};

// Groups the steps, and returns the groups in the order to run them. With `within_nodes`, only steps of one recorded
// node share a kernel, so that a result cannot depend on what else was pending.
std::vector<Group> fuse(Steps& lowered, const kernel::Capabilities& capabilities, bool within_nodes);

}  // namespace frit::plan
