#include "plan/evaluate.hpp"

#include <algorithm>

#include "core/settings.hpp"
#include "frit/error.hpp"
#include "graph/pending.hpp"
#include "plan/plan.hpp"

namespace frit::plan {
namespace {

using graph::NodeRef;
using Roots = graph::FlushVector<NodeRef>;

thread_local int flush_guards = 0;

// Transfers evaluate their source, so no edge crosses devices and each device gets a plan of its own.
void compute(Roots&& roots, const Released& released = {}) {
  while (!roots.empty()) {
    const Device device = roots.back()->device;
    const auto here = std::ranges::partition(roots, [&](const NodeRef& root) { return root->device != device; });
    {
      graph::Trace trace({here.begin(), here.end()}, released.nodes);
      if (trace.has_work()) {
        execute(trace, device);
        trace.publish();
        if (released.finished != nullptr) released.finished->push_back(device);
      }
    }
    roots.resize(roots.size() - here.size());
  }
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
  if (flush_guards == 0 && (settings().eager.load(std::memory_order_relaxed) || list.is_full())) compute(list.take());
}

void evaluate(std::span<graph::Node* const> targets, const Released& released) {
  const auto compute_with = [&](Roots roots) {
    for (graph::Node* target : targets) roots.push_back(NodeRef::share(&target->base()));
    compute(std::move(roots), released);
  };
  try {
    compute_with(graph::PendingList::current().take());
  } catch (const OutOfMemory&) {
    if (targets.empty()) throw;
    compute_with({});
  }
}

}  // namespace frit::plan
