#pragma once

#include <span>
#include <vector>

#include "graph/trace.hpp"

namespace frit::graph {

// Something in a plan that can fail when it runs.
struct Check {
  enum class Kind : std::uint8_t {
    Index,  // The size had been added to a negative one.
    FromStart,
    Unsigned,
    Class,
    Probability,  // The index is its bits as a float32.
    Condition,    // The node's label is the whole message.
    Throws,
  };
  Kind kind;
  int entry;  // Of the trace.
};

// Which entries of a trace become invalid with which. It is kept with the plan.
class Dependencies {
 public:
  explicit Dependencies(const Trace& trace) {
    for (const Trace::Entry& entry : trace.entries()) {
      std::span<const int> sources = trace.inputs(entry);
      if (entry.node->op != nullptr) sources = sources.first(std::min(sources.size(), entry.node->op->inherits_faults));
      inputs_.insert(inputs_.end(), sources.begin(), sources.end());
      starts_.push_back(static_cast<int>(inputs_.size()));
    }
  }

  [[nodiscard]] int size() const { return static_cast<int>(starts_.size()) - 1; }
  [[nodiscard]] std::span<const int> sources_of(int entry) const {
    return {inputs_.data() + starts_[entry], inputs_.data() + starts_[entry + 1]};
  }

  std::vector<Check> checks;

 private:
  std::vector<int> starts_{0};
  std::vector<int> inputs_;
};

}  // namespace frit::graph
