#pragma once

#include <span>

#include "graph/node.hpp"

namespace frit::graph {

// Has an item for each node or so of a flush. A small flush allocates nothing for these.
template <class T>
using FlushVector = SmallVector<T, 64>;

// The work of one flush: some nodes and their ancestors down to the ready ones, claimed by this thread. If it is
// destroyed before `publish`, the nodes are pending again.
class Trace {
 public:
  struct Entry {
    Node* node;
    State state;  // As it was found.
    // Something outside the trace refers to it: a computed node must be stored, a ready one must not be overwritten.
    bool held = false;
    std::uint32_t first_input = 0;
  };

  // Waits until no other thread is computing an ancestor. The references in `roots`, and one for each item of
  // `released`, do not count as holding a node.
  Trace(std::span<const NodeRef> roots, std::span<Node* const> released);
  Trace(Trace&& other) noexcept
      : entries_(std::move(other.entries_)),
        inputs_(std::move(other.inputs_)),
        claimed_(std::exchange(other.claimed_, false)) {}
  Trace& operator=(const Trace&) = delete;
  ~Trace();

  // Inputs come before their users, and computed nodes are in the order of recording.
  [[nodiscard]] std::span<const Entry> entries() const { return entries_; }
  [[nodiscard]] std::span<const int> inputs(const Entry& entry) const {
    return {inputs_.data() + entry.first_input, entry.state == State::Ready ? 0 : entry.node->inputs.size()};
  }
  [[nodiscard]] bool has_work() const { return claimed_; }

  // Makes the held nodes ready. Their buffers must have been set.
  void publish();

 private:
  friend std::int64_t stranded_bytes(std::span<const NodeRef> roots, std::span<Node* const> released);

  Trace() = default;
  // False if it met a node that another thread has claimed.
  bool collect(std::span<const NodeRef> roots, std::span<Node* const> released);

  FlushVector<Entry> entries_;
  FlushVector<int> inputs_;
  bool claimed_ = false;
};

// The bytes of the buffers that only the unevaluated work behind `roots` keeps alive.
std::int64_t stranded_bytes(std::span<const NodeRef> roots, std::span<Node* const> released);

}  // namespace frit::graph
