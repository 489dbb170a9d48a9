#include "autograd/rerun.hpp"

#include <mutex>
#include <vector>

#include "autograd/hooks.hpp"
#include "autograd/variable.hpp"
#include "ops/recording/record.hpp"

namespace frit::autograd {
namespace {

thread_local Watch* innermost_watch = nullptr;

// Under the variables' lock. Each leaves the list as it is destroyed.
std::vector<FirstRun*>& first_runs() {
  static auto* const all = new std::vector<FirstRun*>;  // Tensors may outlive the statics.
  return *all;
}

}  // namespace

std::shared_ptr<FirstRun> FirstRun::make() {
  std::shared_ptr<FirstRun> first(new FirstRun, [](FirstRun* last) {
    {
      const std::scoped_lock lock(variables_mutex());
      std::erase(first_runs(), last);
    }
    delete last;
  });
  const std::scoped_lock lock(variables_mutex());
  first_runs().push_back(first.get());
  return first;
}

Watch::Watch(FirstRun& first) : first_(first), outer_(std::exchange(innermost_watch, this)) { ++count; }

Watch::~Watch() {
  --count;
  innermost_watch = outer_;
  if (!is_second_) first_.end = graph::next_order();
}

bool Watch::is_active() { return count.load(std::memory_order_relaxed) != 0 && innermost_watch != nullptr; }

Unwatched::Unwatched() : watch_(std::exchange(innermost_watch, nullptr)) {}
Unwatched::~Unwatched() { innermost_watch = watch_; }

void Watch::note_read(graph::Node& node) {
  graph::Node& base = node.base();
  for (Watch* watch = innermost_watch; watch != nullptr && base.order < watch->start_; watch = watch->outer_) {
    FirstRun& first = watch->first_;
    std::unique_lock lock(variables_mutex());
    if (!watch->is_second_) {
      base.is_watched = true;
      first.read.insert(&base);
      continue;
    }
    // What the first run has made may have been kept, as in a cache.
    if (first.read.contains(&base) || (base.order > first.start && base.order < first.end)) return;
    lock.unlock();
    fail<AutogradError>("checkpoint: when it ran again, the function read a tensor of shape ", node.shape,
                        " that it had not read the first time; pass the tensors that it needs as arguments");
  }
}

void mark_as_read(const Tensors& tensors) {
  for (const Tensor& tensor : tensors) note_read(*ops::node_of(tensor));
}

void note_write(Variable& variable, graph::Node& value) {
  const graph::Node& base = value.base();
  if (!base.is_watched.load(std::memory_order_relaxed)) return;
  for (FirstRun* first : first_runs()) {
    if (first->read.contains(&base)) first->overwritten.try_emplace(&variable, variable.weak_from_this(), variable);
  }
}

Rerun::Rerun(FirstRun& first, Copies given)
    : first_(first), watch_(first), given_(std::move(given)), outer_(std::exchange(innermost(), this)) {}
Rerun::~Rerun() { innermost() = outer_; }

Rerun*& Rerun::innermost() {
  thread_local Rerun* rerun = nullptr;
  return rerun;
}

Tensor& Rerun::value_of(Variable& variable) {
  if (given_) return given_(variable);
  auto& [kept, value] = copies_[&variable];
  if (kept) return value;
  kept = variable.shared_from_this();
  const auto found = first_.overwritten.find(&variable);
  const bool is_overwritten = found != first_.overwritten.end() && !found->second.variable.expired();
  return value = is_overwritten ? found->second.value : outer_ != nullptr ? outer_->value_of(variable) : variable;
}

bool is_recomputing() { return Rerun::current() != nullptr; }

}  // namespace frit::autograd
