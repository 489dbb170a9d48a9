#pragma once

#include <exception>
#include <memory>
#include <mutex>
#include <vector>

#include "graph/dependencies.hpp"
#include "kernel/fault_log.hpp"

// A bad index is found while a plan runs, which on a GPU is after the call has returned. So each result remembers the
// run that made it, and a read asks that run whether the result depends on a failed check.
namespace frit::graph {

struct Failure {
  std::exception_ptr error;
  std::int64_t index = 0, size = 0;
  std::uint64_t order = 0;  // Of the run, as nodes are numbered.
  bool is_remote = false;   // The process that met the index reports it, if nothing here reads what depends on it.
  std::atomic<bool> is_raised{false};
  std::weak_ptr<Failure> joins = {};  // Another of the same run, which is raised for the values that both have reached.

  [[noreturn]] void raise();
  // Whether it has been raised, or this thread has heard of the same index since. A gradient meets its lookup's index
  // again, perhaps in another run.
  [[nodiscard]] bool is_known() const;
};

using FailureRef = std::shared_ptr<Failure>;

inline std::string_view name_in_errors(const Node& node) { return node.label != nullptr ? node.label : node.op->name; }

// How a trace's entries are numbered in the dependencies of its plan. It is empty unless the plan expands compiled
// functions.
struct EntryMap {
  // The operation of a check.
  struct Checker {
    int entry;              // Of the trace, whose label may differ from run to run; -1 within a compiled function.
    std::string_view name;  // For the latter.
  };

  // -1 for an entry that the plan has no use for.
  [[nodiscard]] int place_of(int entry) const { return places.empty() ? entry : places[entry]; }

  std::vector<int> places;
  std::vector<Checker> checkers;
};

// How one run of a plan went.
class Outcome final : public detail::Counted {
 public:
  // Marks the held results of a run that has been started, unless they are known to be valid. `log` may be null.
  static void attach(const Trace& trace, Device device, std::shared_ptr<const Dependencies> dependencies,
                     const EntryMap& map, std::unique_ptr<kernel::FaultLog> log);

  // Waits for the run. Null for a valid result.
  [[nodiscard]] FailureRef failure_of(int entry);
  // Without waiting.
  [[nodiscard]] bool is_settled() const { return is_settled_.load(std::memory_order_acquire); }
  [[nodiscard]] bool may_have_failed(int entry) const {
    return !is_settled() || (!failures_.empty() && failures_[entry]);
  }

  // After the devices have been waited for: raises a failure of this thread's runs that nobody has heard of.
  static void raise_unheard();

 private:
  struct Input {
    int entry;
    detail::Ref<Outcome> outcome;
    int its_entry;
  };
  struct Queue;
  struct Unheard;

  static std::shared_ptr<Unheard>& unheard_here();
  void settle(const std::vector<kernel::Fault>& faults);

  Device device_;
  std::uint64_t order_ = 0;
  std::atomic<bool> is_settled_{false};
  std::vector<FailureRef> failures_;  // By entry; empty if there is none.
  // Until it is settled:
  std::shared_ptr<const Dependencies> dependencies_;
  std::unique_ptr<kernel::FaultLog> log_;
  std::vector<std::string_view> names_;  // Of the checks' operations.
  std::vector<Input> inputs_;
  std::shared_ptr<Unheard> unheard_;
};

// Of a ready node. It waits for the run that made the node, unless that is known to have gone well.
inline FailureRef failure_of(const Node& node) { return node.outcome ? node.outcome->failure_of(node.entry) : nullptr; }

inline bool may_have_failed(const Node& node) { return node.outcome && node.outcome->may_have_failed(node.entry); }

inline void raise_if_failed(const Node& node) {
  if (const FailureRef failure = failure_of(node)) failure->raise();
}

}  // namespace frit::graph
