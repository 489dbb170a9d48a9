#pragma once

#include <functional>
#include <map>

#include "graph/trace.hpp"
#include "plan/builder.hpp"

namespace frit::plan {

// A cheaper way to an entry's values than its own lowering. It may read the values of any earlier entries. Those that
// it passes over are lowered too, and their steps are dropped if nothing else reads them.
using Shortcut = std::function<Values(Builder& builder, std::span<const Values> values)>;

struct Shortcuts {
  std::map<int, Shortcut> by_entry;
  std::vector<int> assumed;  // The parameters whose values they rely on.
};

// The planner knows no operation, so the operations supply this when the library is loaded.
inline Shortcuts (*find_shortcuts)(const graph::Trace& trace, const kernel::Capabilities& capabilities,
                                   std::span<const Scalar> params) = nullptr;

}  // namespace frit::plan
