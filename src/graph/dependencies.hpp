#pragma once

#include <algorithm>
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
    Remote,       // Likewise, for a bad index that another process has met.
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

  // Extends the marks to all that depends on a marked entry.
  void spread(std::vector<bool>& marks) const {
    for (int entry = 0; entry < size(); ++entry) {
      if (std::ranges::any_of(sources_of(entry), [&](int source) { return marks[source]; })) marks[entry] = true;
    }
  }

  void set_checks(std::vector<Check> given) {
    checks = std::move(given);
    is_checked.assign(size(), false);
    for (const Check& check : checks) is_checked[check.entry] = true;
    spread(is_checked);
  }

  std::vector<Check> checks;
  std::vector<bool> is_checked;  // The entries that depend on one of them.

 private:
  std::vector<int> starts_{0};
  std::vector<int> inputs_;
};

}  // namespace frit::graph
