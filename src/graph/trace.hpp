#pragma once

#include <span>
#include <vector>

#include "graph/node.hpp"

namespace frit::graph {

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
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;
  ~Trace();

  // Inputs come before their users, and computed nodes are in the order of recording.
  [[nodiscard]] const std::vector<Entry>& entries() const { return entries_; }
  [[nodiscard]] std::span<const int> inputs(const Entry& entry) const;
  [[nodiscard]] bool has_work() const { return claimed_; }

  // Makes the held nodes ready. Their buffers must have been set.
  void publish();

 private:
  friend std::int64_t stranded_bytes(std::span<const NodeRef> roots);

  Trace() = default;
  // False if it met a node that another thread has claimed.
  bool collect(std::span<const NodeRef> roots, std::span<Node* const> released = {});

  std::vector<Entry> entries_;
  std::vector<int> inputs_;
  bool claimed_ = false;
};

// The bytes of the buffers that only the unevaluated work behind `roots` keeps alive.
std::int64_t stranded_bytes(std::span<const NodeRef> roots);

}  // namespace frit::graph
