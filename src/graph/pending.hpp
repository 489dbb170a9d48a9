#pragma once

#include <memory>
#include <vector>

#include "graph/trace.hpp"

namespace frit::graph {

// State that outlives the work on it, such as a parameter or running statistics.
class VariableBase {
 public:
  [[nodiscard]] virtual NodeRef present() = 0;
  virtual void restore(const NodeRef& earlier) = 0;

 protected:
  ~VariableBase() = default;
};

// A variable has got a value that is still to be computed. If that does not fit in memory, the write is undone, or the
// variable and all that follows from it would fail for ever.
struct PendingWrite {
  std::weak_ptr<VariableBase> variable;
  NodeRef before;
  bool is_of_step = false;  // It came after `expect_flush`. Those are undone together, even where some would fit.
};

// The nodes that one thread has recorded since its last flush.
class PendingList {
 public:
  static constexpr std::size_t max_nodes = 65536;
  static constexpr std::int64_t max_stranded_bytes = 128 << 20;

  static PendingList& current();
  // Has this thread use `other` in place of its own list, until that is null.
  static void stand_in(PendingList* other);

  // Whether the list has to be flushed to stay within memory. The answer depends on the recorded work alone.
  [[nodiscard]] bool is_full();
  // Until then, only the number of nodes can make it full.
  void expect_flush() { expects_flush_ = true; }
  void add(NodeRef node);
  // For a node that is not listed itself.
  void count_inputs(const Node& node);
  // For a node that listed ones may read.
  void count(Node& base);
  // Empties the list, and returns the nodes that are still pending and referenced.
  FlushVector<NodeRef> take();
  // Those nodes, which stay listed.
  std::vector<Node*> live_nodes();
  // Removes the nodes that a trace has claimed.
  FlushVector<NodeRef> take_claimed();

  void add_write(PendingWrite write);
  // In the order in which they were made.
  [[nodiscard]] std::span<const PendingWrite> writes() const { return writes_; }
  std::vector<PendingWrite> take_writes() { return std::exchange(writes_, {}); }

 private:
  void drop_dead();

  std::vector<NodeRef> nodes_;
  std::vector<PendingWrite> writes_;
  std::int64_t unchecked_bytes_ = 0;
  bool expects_flush_ = false;
};

}  // namespace frit::graph
