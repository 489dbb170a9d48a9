#pragma once

#include <optional>

#include "graph/node.hpp"

namespace frit::graph {

// The same elements as a layout over the base of `outer`, if no axis of `inner` straddles two of `outer`.
std::optional<Layout> composed(Layout outer, const Layout& inner);

}  // namespace frit::graph
