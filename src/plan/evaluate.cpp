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
