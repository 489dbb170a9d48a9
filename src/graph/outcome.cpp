#include "graph/outcome.hpp"

#include <algorithm>
#include <bit>
#include <deque>
#include <map>

#include "core/text.hpp"
#include "kernel/backend.hpp"

namespace frit::graph {
namespace {

using OutcomeRef = detail::Ref<Outcome>;

struct Heard {
  std::int64_t index = 0, size = 0;
  std::uint64_t order = 0;
};

thread_local Heard last_heard;

std::string complaint(Check::Kind kind, std::int64_t index, std::int64_t size) {
  using enum Check::Kind;
  if (kind == Class) return text("class ", index, " is out of range for ", size, " classes");
  if (kind == Probability)
    return text("probability ", std::bit_cast<float>(static_cast<std::uint32_t>(index)),
                " is out of range; it must be from 0 to 1");
  const std::string given = kind == Unsigned ? std::to_string(static_cast<std::uint64_t>(index))
                                             : text(kind == Index && index < 0 ? index - size : index);
  return text("index ", given, " is out of range for size ", size);
}

std::exception_ptr error_of(Check::Kind kind, std::string_view name, const kernel::Fault& fault) {
  if (kind == Check::Kind::Throws) return fault.thrown;
  if (kind == Check::Kind::Condition) return std::make_exception_ptr(ValueError(text(name)));
  if (kind == Check::Kind::Remote) return std::make_exception_ptr(IndexError(text(name)));
  return std::make_exception_ptr(IndexError(text(name, ": ", complaint(kind, fault.index, fault.size))));
}

}  // namespace

void Failure::raise() {
  is_raised = true;
  last_heard = {index, size, next_order()};
  std::rethrow_exception(error);
}

bool Failure::is_known() const {
  const FailureRef joined = joins.lock();
  return is_raised || (joined && joined->is_raised) ||
         (last_heard.order > order && last_heard.index == index && last_heard.size == size);
}

// The failures of one thread's runs.
struct Outcome::Unheard {
  void add(const FailureRef& failure) {
    constexpr std::size_t most = 64;
    const std::scoped_lock lock(mutex);
    std::erase_if(failures, [](const FailureRef& other) { return other->is_raised.load(); });
    if (failures.size() < most && !failure->is_remote) failures.push_back(failure);
  }

  std::mutex mutex;
  std::vector<FailureRef> failures;
};

// A device's unsettled runs. They are settled in order, so each finds its inputs settled.
struct Outcome::Queue {
  static Queue& of(Device device) {
    static auto* const all = new std::map<int, Queue>;  // A thread may flush at exit.
    static BriefMutex all_mutex;
    const std::scoped_lock lock(all_mutex);
    return (*all)[kernel::id_of(device)];
  }

  // Also settles the runs that have finished, which frees their logs.
  void add(const OutcomeRef& outcome) {
    constexpr std::size_t most_unsettled = 256;
    std::unique_lock lock(mutex);
    runs.push_back(outcome);
    const std::size_t count = runs.size();
    lock.unlock();
    const std::unique_lock turn(settling, std::try_to_lock);
    for (bool waits = count > most_unsettled; turn && settle_first(waits);) waits = false;
  }

  // The caller holds `settling`. False if there was nothing to do.
  bool settle_first(bool waits) {
    std::unique_lock lock(mutex);
    if (runs.empty()) return false;
    const OutcomeRef first = runs.front();
    lock.unlock();
    if (!waits && first->log_ && !first->log_->is_ready()) return false;
    first->settle(first->log_ ? first->log_->read() : std::vector<kernel::Fault>());
    lock.lock();
    runs.pop_front();
    return true;
  }

  std::mutex settling;
  BriefMutex mutex;
  std::deque<OutcomeRef> runs;
};

std::shared_ptr<Outcome::Unheard>& Outcome::unheard_here() {
  thread_local std::shared_ptr<Unheard> unheard = std::make_shared<Unheard>();
  return unheard;
}

void Outcome::attach(const Trace& trace, Device device, std::shared_ptr<const Dependencies> dependencies,
                     const EntryMap& map, std::unique_ptr<kernel::FaultLog> log) {
  const std::span<const Trace::Entry> entries = trace.entries();
  std::vector<Input> inputs;
  for (int i = 0; i < std::ssize(entries); ++i) {
    const Node& node = *entries[i].node;
    if (entries[i].state == State::Ready && graph::may_have_failed(node) && map.place_of(i) >= 0)
      inputs.push_back({map.place_of(i), node.outcome, node.entry});
  }
  // A run that is over must not wait for another thread's.
  const bool is_over = kernel::capabilities(device).is_synchronous;
  const std::vector<kernel::Fault> faults = log && is_over ? log->read() : std::vector<kernel::Fault>();
  if (inputs.empty() && (is_over ? faults.empty() : !log)) return;

  const OutcomeRef outcome = OutcomeRef::make();
  outcome->device_ = device;
  outcome->order_ = next_order();
  for (std::size_t i = 0; i < dependencies->checks.size(); ++i) {
    const int entry = map.checkers.empty() ? dependencies->checks[i].entry : map.checkers[i].entry;
    outcome->names_.push_back(entry >= 0 ? name_in_errors(*entries[entry].node) : map.checkers[i].name);
  }
  // Results that no fault can reach, such as updated parameters, stay unmarked, so that the next step need not wait.
  std::vector<bool> is_doubtful = dependencies->is_checked;
  for (const Input& input : inputs) is_doubtful[input.entry] = true;
  if (!inputs.empty()) dependencies->spread(is_doubtful);
  outcome->dependencies_ = std::move(dependencies);
  outcome->inputs_ = std::move(inputs);
  outcome->unheard_ = unheard_here();
  for (int i = 0; i < std::ssize(entries); ++i) {
    if (entries[i].state != State::Pending || !entries[i].held || !is_doubtful[map.place_of(i)]) continue;
    entries[i].node->outcome = outcome;
    entries[i].node->entry = map.place_of(i);
  }
  if (is_over) return outcome->settle(faults);
  if (log) log->close();
  outcome->log_ = std::move(log);
  Queue::of(device).add(outcome);
}

void Outcome::settle(const std::vector<kernel::Fault>& faults) {
  const auto mark = [&](int entry, const FailureRef& failure) {
    failures_.resize(dependencies_->size());
    failures_[entry] = failure;
  };
  for (const Input& input : inputs_) {
    if (input.outcome->may_have_failed(input.its_entry)) mark(input.entry, input.outcome->failures_[input.its_entry]);
  }
  // Checks are numbered in the order of recording. One that an earlier failure reaches is only a consequence.
  std::vector<FailureRef> own(faults.empty() ? 0 : dependencies_->size());
  for (const kernel::Fault& fault : faults) {
    const Check& check = dependencies_->checks[fault.check];
    own[check.entry] =
        std::make_shared<Failure>(error_of(check.kind, names_[fault.check], fault), fault.index, fault.size, order_);
    own[check.entry]->is_remote = check.kind == Check::Kind::Remote;
  }
  if (!own.empty()) failures_.resize(own.size());
  for (int entry = 0; entry < std::ssize(failures_); ++entry) {
    for (const int source : dependencies_->sources_of(entry)) {
      const FailureRef& failure = failures_[source];
      if (!failures_[entry]) failures_[entry] = failure;
      if (failure && failure != failures_[entry] && failure->order == order_) failure->joins = failures_[entry];
    }
    if (!failures_[entry] && !own.empty() && own[entry]) unheard_->add(failures_[entry] = own[entry]);
  }
  dependencies_.reset();
  log_.reset();
  names_ = {};
  inputs_.clear();
  unheard_.reset();
  is_settled_.store(true, std::memory_order_release);
}

FailureRef Outcome::failure_of(int entry) {
  if (!is_settled()) {
    Queue& queue = Queue::of(device_);
    const std::scoped_lock turn(queue.settling);
    while (!is_settled()) queue.settle_first(true);
  }
  return failures_.empty() ? nullptr : failures_[entry];
}

void Outcome::raise_unheard() {
  for (const Device device : kernel::open_devices()) {
    Queue& queue = Queue::of(device);
    const std::uint64_t now = next_order();
    const std::scoped_lock turn(queue.settling);
    const auto has_earlier_run = [&] {
      const std::scoped_lock lock(queue.mutex);
      return !queue.runs.empty() && queue.runs.front()->order_ < now;
    };
    while (has_earlier_run()) queue.settle_first(true);
  }
  Unheard& unheard = *unheard_here();
  std::unique_lock lock(unheard.mutex);
  const std::vector<FailureRef> failures = std::exchange(unheard.failures, {});
  lock.unlock();
  const auto first = std::ranges::find_if_not(failures, &Failure::is_known);
  if (first != failures.end()) (*first)->raise();
}

}  // namespace frit::graph
