#pragma once

#include <optional>
#include <vector>

#include "graph/trace.hpp"

namespace frit::plan {

// The scalars of an expanded trace, given those of the trace itself.
struct ScalarMap {
  struct Move {
    int from;
    int to;
  };

  [[nodiscard]] graph::FlushVector<Scalar> apply(std::span<const Scalar> given) const;

  std::vector<Scalar> recorded;
  std::vector<Move> moves;
};

// A copy of a trace, with each call of a subgraph replaced by that subgraph's nodes. It is the trace that the program
// would have recorded uncompiled, so the planner makes the same plan of it.
class Expansion {
 public:
  static bool is_needed(const graph::Trace& trace);

  explicit Expansion(const graph::Trace& original);

  [[nodiscard]] const graph::Trace& trace() const { return *trace_; }  // NOLINT(bugprone-unchecked-optional-access)

  std::vector<int> places;   // For each original entry, its entry here, or -1 if it has none.
  std::vector<int> origins;  // The reverse.
  ScalarMap scalars;

 private:
  std::vector<graph::NodeRef> roots_;
  std::optional<graph::Trace> trace_;
};

}  // namespace frit::plan
