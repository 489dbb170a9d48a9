#pragma once

#include <vector>

#include "plan/operation.hpp"

namespace frit::plan {

// The nodes that a compiled function has recorded. A call of it is one tuple node, which `Expansion` replaces by them.
struct Subgraph {
  struct Item {
    graph::NodeRef node;         // Without inputs, and never computed.
    SmallVector<int, 3> inputs;  // The call's operands are numbered first, and then the items.
    int draw = -1;               // For a random node, which of the call's keys takes the place of its own.
  };

  std::vector<Item> items;  // In the order of recording.
  std::vector<int> results;
};

// A node that stands for `subgraph`, and keeps it alive. Its number is never used again, so it is all that a plan's key
// needs to know.
graph::NodeRef handle_of(Subgraph subgraph, Device device);
const Subgraph& subgraph_of(const graph::Node& handle);

// Its inputs are a handle and the operands. Its scalars are the seed and the stream of each random key.
const Operation& subgraph_call_op();

// A pending node like `node`, or a view or tuple if that is its `state`, without inputs.
graph::NodeRef bare_copy(const graph::Node& node, graph::State state);

}  // namespace frit::plan
