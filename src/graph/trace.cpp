#include "graph/trace.hpp"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <optional>

#include "core/brief_mutex.hpp"
#include "core/interrupt.hpp"
#include "core/os.hpp"
#include "graph/lock.hpp"

namespace frit::graph {
namespace {

// Held to walk or change the graph, and never while a plan is built or run.
BriefMutex graph_mutex;
int waiting_threads = 0;

std::condition_variable_any& claims_changed() {
  static auto* condition = new std::condition_variable_any;  // Threads may still wait on it at exit.
  return *condition;
}

// Calls `change` under the lock, and wakes the threads that wait for a claimed node.
template <class Change>
void change_claims(const Change& change) {
  std::unique_lock lock(graph_mutex);
  change();
  const bool wakes = waiting_threads > 0;
  lock.unlock();
  if (wakes) claims_changed().notify_all();
}

}  // namespace

Lock::Lock() { graph_mutex.lock(); }
Lock::~Lock() { graph_mutex.unlock(); }

Trace::Trace(std::span<const NodeRef> roots, std::span<Node* const> released) {
  os::check_not_forked();
  std::unique_lock lock(graph_mutex);
  std::optional<InterruptTimer> timer;
  // Nothing is claimed while waiting, so two threads cannot wait for each other.
  while (!collect(roots, released)) {
    ++waiting_threads;
    claims_changed().wait_for(lock, std::chrono::milliseconds(100));
    --waiting_threads;
    lock.unlock();
    if (!timer) timer.emplace();
    timer->poll();
    lock.lock();
  }
  for (const Entry& entry : entries_) {
    if (entry.state != State::Pending) continue;
    entry.node->state.store(State::Claimed, std::memory_order_release);
    claimed_ = true;
  }
}

bool Trace::collect(std::span<const NodeRef> roots, std::span<Node* const> released) {
  entries_.clear();
  inputs_.clear();
  FlushVector<Node*> work;
  work.reserve(2 * roots.size());
  bool contended = false;
  const auto visit = [&](Node* node) {
    if (node->mark != -1 || node->is(State::Ready)) return;
    contended = contended || node->is(State::Claimed);
    node->mark = -2;
    work.push_back(node);
  };
  for (const NodeRef& root : roots) visit(root.get());
  for (std::size_t i = 0; i < work.size() && !contended; ++i) {
    for (const NodeRef& input : work[i]->inputs) visit(input.get());
  }
  if (contended) {
    for (Node* node : work) node->mark = -1;
    return false;
  }
  std::ranges::sort(work, {}, &Node::order);

  const auto enter = [&](Node* node, std::size_t first_input) {
    node->mark = static_cast<int>(entries_.size());
    entries_.push_back({.node = node, .state = node->state, .first_input = static_cast<std::uint32_t>(first_input)});
  };
  entries_.reserve(2 * work.size());
  inputs_.reserve(2 * work.size());
  for (Node* node : work) {
    const std::size_t first_input = inputs_.size();
    for (const NodeRef& input : node->inputs) {
      if (input->mark < 0) enter(input.get(), 0);
      inputs_.push_back(input->mark);
    }
    enter(node, first_input);
  }

  FlushVector<std::uint32_t> inner_references(entries_.size(), 0);
  for (const NodeRef& root : roots) {
    if (root->mark >= 0) ++inner_references[root->mark];
  }
  for (const Node* node : released) {
    // A view that nothing reads or holds gives up its base.
    if (node->mark < 0 && node->is(State::View) && node->use_count() == 1) node = node->inputs[0].get();
    if (node->mark >= 0) ++inner_references[node->mark];
  }
  for (std::size_t i = entries_.size(); i-- > 0;) {
    Entry& entry = entries_[i];
    entry.node->mark = -1;
    entry.held = entry.node->use_count() > inner_references[i];
    if (entry.state == State::Ready) {
      entry.held = entry.held || entry.node->buffer->use_count() > 1 || entry.node->buffer->is_borrowed();
    } else if (entry.state == State::Pending || !entry.held) {
      // A held view or tuple is not stored, so it goes on holding its inputs.
      for (const int input : inputs(entry)) ++inner_references[input];
    }
  }
  return true;
}

void Trace::publish() {
  FlushVector<NodeRef> dropped;  // Destroyed after the lock is gone.
  dropped.reserve(inputs_.size());
  change_claims([&] {
    for (const Entry& entry : entries_) {
      if (entry.state != State::Pending) continue;
      for (NodeRef& input : entry.node->inputs) dropped.push_back(std::move(input));
      entry.node->inputs.clear();
      if (entry.held) entry.node->state.store(State::Ready, std::memory_order_release);
    }
    claimed_ = false;
  });
}

Trace::~Trace() {
  if (!claimed_) return;
  change_claims([&] {
    for (const Entry& entry : entries_) {
      if (entry.state == State::Pending) entry.node->state = State::Pending;
    }
  });
}

std::int64_t stranded_bytes(std::span<const NodeRef> roots, std::span<Node* const> released) {
  const std::scoped_lock lock(graph_mutex);
  Trace trace;
  std::int64_t bytes = 0;
  if (!trace.collect(roots, released)) return bytes;
  for (const Trace::Entry& entry : trace.entries_) {
    if (entry.state == State::Ready && !entry.held) bytes += entry.node->buffer->block().capacity;
  }
  return bytes;
}

}  // namespace frit::graph
