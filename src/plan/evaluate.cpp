#include "plan/evaluate.hpp"

#include <algorithm>
#include <map>
#include <ranges>

#include "core/settings.hpp"
#include "frit/error.hpp"
#include "graph/pending.hpp"
#include "plan/plan.hpp"

namespace frit::plan {
namespace {

using graph::NodeRef;
using Roots = graph::FlushVector<NodeRef>;

thread_local int flush_guards = 0;

using Writes = std::vector<graph::PendingWrite>;

// Transfers evaluate their source, so no edge crosses devices and each device gets a plan of its own.
void compute(Roots&& roots, const Released& released = {}, Writes* writes = nullptr) {
  while (!roots.empty()) {
    const Device device = roots.back()->device;
    const auto here = std::ranges::partition(roots, [&](const NodeRef& root) { return root->device != device; });
    std::vector<graph::Node*> all_released;
    const auto is_here = [&](const graph::PendingWrite& write) { return write.before->device == device; };
    if (writes != nullptr && !writes->empty()) {
      all_released.assign(released.nodes.begin(), released.nodes.end());
      for (const graph::PendingWrite& write : *writes) {
        if (is_here(write)) all_released.push_back(write.before.get());
      }
    }
    graph::Trace trace({here.begin(), here.end()}, all_released.empty() ? released.nodes : all_released);
    if (trace.has_work()) {
      const std::exception_ptr interruption = execute(trace, {here.begin(), here.end()}, device);
      if (released.finished != nullptr) released.finished->push_back(device);
      if (interruption) std::rethrow_exception(interruption);
    }
    if (writes != nullptr) std::erase_if(*writes, is_here);
    roots.resize(roots.size() - here.size());
  }
}

bool fits_in_memory(const NodeRef& node) {
  try {
    compute({NodeRef::share(&node->base())});
    return true;
  } catch (const OutOfMemory&) {
    return false;
  }
}

// Takes each variable back to its latest value that can be computed. True if any has lost a write.
bool undo_impossible(const Writes& writes) {
  std::map<std::shared_ptr<graph::VariableBase>, std::vector<NodeRef>> histories;
  std::vector<std::shared_ptr<graph::VariableBase>> in_order;
  bool has_lost = false;
  for (const graph::PendingWrite& write : writes | std::views::reverse) {
    const std::shared_ptr<graph::VariableBase> variable = write.variable.lock();
    if (!variable || !write.is_of_step) continue;
    variable->restore(write.before);
    has_lost = true;
  }
  for (const graph::PendingWrite& write : writes) {
    const std::shared_ptr<graph::VariableBase> variable = write.variable.lock();
    if (!variable || write.is_of_step) continue;
    if (histories[variable].empty()) in_order.push_back(variable);
    histories[variable].push_back(write.before);
  }
  for (const auto& variable : in_order) {
    if (fits_in_memory(variable->present())) continue;
    const std::vector<NodeRef>& history = histories[variable];
    const auto impossible = std::ranges::partition_point(history, fits_in_memory);
    if (impossible == history.begin()) continue;
    variable->restore(*std::prev(impossible));
    has_lost = true;
  }
  return has_lost;
}

// The rest of the list must not need a further result of the trace's operations, which would run again, nor much that
// would have stayed in registers. A variable's earlier value is kept until a whole flush, so it cannot be overwritten.
bool can_go_first(const graph::Trace& trace, const graph::Node& target, std::span<const graph::PendingWrite> writes) {
  constexpr std::int64_t most_stored_bytes = 32 << 20;
  std::vector<const graph::Node*> replaced;
  for (const graph::PendingWrite& write : writes) replaced.push_back(&write.before->base());
  std::ranges::sort(replaced);
  std::int64_t stored_bytes = 0;
  for (const graph::Trace::Entry& entry : trace.entries()) {
    if (entry.held && (entry.state == graph::State::Tuple || std::ranges::binary_search(replaced, entry.node)))
      return false;
    if (entry.held && entry.state == graph::State::Pending && entry.node != &target)
      stored_bytes += entry.node->bytes();
  }
  return stored_bytes <= most_stored_bytes;
}

}  // namespace

FlushGuard::FlushGuard() { ++flush_guards; }
FlushGuard::~FlushGuard() { --flush_guards; }

void enqueue(const NodeRef& node) {
  node->order = graph::next_order();
  if (node->is(graph::State::Tuple)) {
    graph::PendingList::current().count_inputs(*node);
    return;
  }
  graph::PendingList::current().add(node);
  flush_if_due();
}

void flush_if_due() {
  graph::PendingList& list = graph::PendingList::current();
  if (flush_guards == 0 && (settings().eager.load(std::memory_order_relaxed) || list.is_full())) evaluate({});
}

bool evaluate_ancestors(graph::Node& target) {
  constexpr std::size_t longest_list = 4096;  // Each call walks over it.
  graph::PendingList& list = graph::PendingList::current();
  const std::vector<graph::Node*> listed = list.live_nodes();
  if (std::max(listed.size(), list.writes().size()) > longest_list) return false;
  const NodeRef root = NodeRef::share(&target);
  graph::Trace trace({&root, 1}, listed);
  if (!trace.has_work()) return true;
  if (!can_go_first(trace, target, list.writes())) return false;
  Roots roots = list.take_claimed();
  roots.push_back(root);
  try {
    if (const std::exception_ptr interruption = execute(trace, roots, target.device))
      std::rethrow_exception(interruption);
  } catch (const OutOfMemory&) {
    return false;
  }
  for (const NodeRef& node : roots) list.count(*node);
  return true;
}

void evaluate(std::span<graph::Node* const> targets, const Released& released) {
  const auto with_targets = [&](Roots roots) {
    for (graph::Node* target : targets) roots.push_back(NodeRef::share(&target->base()));
    return roots;
  };
  graph::PendingList& list = graph::PendingList::current();
  Writes writes = list.take_writes();
  try {
    compute(with_targets(list.take()), released, &writes);
  } catch (const OutOfMemory&) {
    if (undo_impossible(writes) || targets.empty()) throw;
    compute(with_targets({}), released);
  }
}

}  // namespace frit::plan
