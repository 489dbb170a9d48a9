#pragma once

#include "graph/node.hpp"

namespace frit::ops {

// Whether the node is cross-entropy against classes, or its gradient. Input 0 is the logits, and input 3 the classes'
// weights.
bool is_cross_entropy(const graph::Node& node, bool gradient);

}  // namespace frit::ops
