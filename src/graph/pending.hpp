#pragma once

#include <vector>

#include "graph/trace.hpp"

namespace frit::graph {

// The nodes that one thread has recorded since its last flush.
class PendingList {
 public:
  static constexpr std::size_t max_nodes = 65536;
  static constexpr std::int64_t max_stranded_bytes = 128 << 20;

  static PendingList& current();

  // Whether the list has to be flushed to stay within memory. The answer depends on the recorded work alone.
  [[nodiscard]] bool is_full();
  void add(NodeRef node);
  // For a node that is not listed itself.
  void count_inputs(const Node& node);
  // Empties the list, and returns the nodes that are still pending and referenced.
  FlushVector<NodeRef> take();

 private:
  void drop_dead();

  std::vector<NodeRef> nodes_;
  std::int64_t unchecked_bytes_ = 0;
};

}  // namespace frit::graph
