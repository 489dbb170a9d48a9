#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <unordered_set>

#include "frit/tensor.hpp"
#include "graph/node.hpp"

// How a checkpointed function runs again on the values that it first saw. Its first run notes which older values it
// reads. A variable that holds one of those hands it over before it is next written. In the second run the thread has
// private copies of all variables, so it reads the old values, and its writes are dropped.
namespace frit::autograd {

struct Variable;

// What one checkpointed function has read. It is guarded by the variables' lock.
struct FirstRun {
  struct Earlier {
    std::weak_ptr<Variable> variable;
    Tensor value;
  };

  static std::shared_ptr<FirstRun> make();

  std::uint64_t start = graph::next_order();
  std::uint64_t end = UINT64_MAX;
  std::unordered_set<const graph::Node*> read;  // It does not keep them alive.
  std::map<const Variable*, Earlier> overwritten;
};

// While one lives, this thread is in a run of a checkpointed function.
class Watch {
 public:
  explicit Watch(FirstRun& first);
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch();

  static void note_read(graph::Node& node);
  static bool is_active();

  static inline std::atomic<int> count{0};  // In all threads, so that the usual answer needs no thread-local variable.

 private:
  FirstRun& first_;
  bool is_second_ = first_.end != UINT64_MAX;
  std::uint64_t start_ = graph::next_order();
  Watch* outer_;
};

// While one lives, reads are not noted. It is for the engine's own values, which differ from run to run.
class Unwatched {
 public:
  Unwatched();
  Unwatched(const Unwatched&) = delete;
  Unwatched& operator=(const Unwatched&) = delete;
  ~Unwatched();

 private:
  Watch* watch_;
};

class Rerun {
 public:
  // Gives the copies, in place of the first run.
  using Copies = std::function<Tensor&(Variable&)>;

  explicit Rerun(FirstRun& first, Copies given = {});
  Rerun(const Rerun&) = delete;
  Rerun& operator=(const Rerun&) = delete;
  ~Rerun();

  static Rerun* current() { return Watch::count.load(std::memory_order_relaxed) != 0 ? innermost() : nullptr; }
  // This run's copy. It needs the variables' lock.
  Tensor& value_of(Variable& variable);

 private:
  static Rerun*& innermost();

  FirstRun& first_;
  Watch watch_;
  Copies given_;
  std::map<const Variable*, std::pair<std::shared_ptr<Variable>, Tensor>> copies_;
  Rerun* outer_;
};

inline void note_read(graph::Node& node) {
  if (Watch::count.load(std::memory_order_relaxed) != 0) Watch::note_read(node);
}

// Before `variable` changes, while it holds `value` or that value's place on the tape. It needs the variables' lock.
void note_write(Variable& variable, graph::Node& value);

}  // namespace frit::autograd
