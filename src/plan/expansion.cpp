#include "plan/expansion.hpp"

#include <algorithm>
#include <unordered_map>

#include "plan/subgraph.hpp"

namespace frit::plan {
namespace {

using graph::Node;
using graph::NodeRef;
using graph::State;
using graph::Trace;

bool is_call(const Trace::Entry& entry) { return entry.state == State::Tuple && entry.node->op == &subgraph_call_op(); }

// The leading scalars of a node that come from the original trace.
struct GivenScalars {
  int first;
  int count;
};

// Copies a trace's nodes. The ready ones are shared.
struct Copier {
  explicit Copier(const Trace& original) {
    std::unordered_map<int, std::vector<NodeRef>> results_of_calls;
    int first_scalar = 0;
    for (const Trace::Entry& entry : original.entries()) {
      const std::span<const int> inputs = original.inputs(entry);
      if (entry.state == State::Ready) {
        copies.push_back(NodeRef::share(entry.node));
        continue;
      }
      const auto scalar_count = static_cast<int>(entry.node->scalars.size());
      if (is_call(entry)) {
        results_of_calls[static_cast<int>(copies.size())] =
            expand(subgraph_of(*original.entries()[inputs[0]].node), inputs.subspan(1), first_scalar);
        copies.emplace_back();
      } else if (!inputs.empty() && is_call(original.entries()[inputs[0]])) {
        copies.push_back(results_of_calls[inputs[0]][entry.node->part_number()]);
      } else {
        NodeRef copy = bare_copy(*entry.node, entry.state);
        for (const int input : inputs) copy->inputs.push_back(copies[input]);
        given_scalars[copy.get()] = {first_scalar, scalar_count};
        copies.push_back(std::move(copy));
      }
      first_scalar += scalar_count;
    }
  }

  std::vector<NodeRef> expand(const Subgraph& subgraph, std::span<const int> operands, int first_scalar) {
    std::vector<NodeRef> nodes;
    for (const int operand : operands) nodes.push_back(copies[operand]);
    for (const Subgraph::Item& item : subgraph.items) {
      NodeRef copy = bare_copy(*item.node, item.node->state);
      for (const int input : item.inputs) copy->inputs.push_back(nodes[input]);
      given_scalars[copy.get()] = {first_scalar + 2 * item.draw, item.draw >= 0 ? 2 : 0};
      nodes.push_back(std::move(copy));
    }
    std::vector<NodeRef> results;
    results.reserve(subgraph.results.size());
    for (const int result : subgraph.results) results.push_back(nodes[result]);
    return results;
  }

  std::vector<NodeRef> copies;  // By original entry. A call has none.
  std::unordered_map<const Node*, GivenScalars> given_scalars;
};

}  // namespace

graph::FlushVector<Scalar> ScalarMap::apply(std::span<const Scalar> given) const {
  graph::FlushVector<Scalar> all(recorded.begin(), recorded.end());
  for (const Move move : moves) all[move.to] = given[move.from];
  return all;
}

bool Expansion::is_needed(const Trace& trace) { return std::ranges::any_of(trace.entries(), is_call); }

Expansion::Expansion(const Trace& original) {
  const std::span<const Trace::Entry> entries = original.entries();
  // A trace goes by reference counts. Those of the original must not keep an input from being overwritten.
  std::vector<Node*> released;
  for (const Trace::Entry& entry : entries) {
    if (entry.state == State::Ready && !entry.held)
      released.insert(released.end(), entry.node->use_count(), entry.node);
  }
  Copier copier(original);
  std::unordered_map<const Node*, int> originals;
  for (int i = 0; i < std::ssize(entries); ++i) {
    if (copier.copies[i]) originals[copier.copies[i].get()] = i;
    if (entries[i].state == State::Pending && entries[i].held) roots_.push_back(copier.copies[i]);
  }
  copier.copies.clear();  // What no stored value depends on goes with it.
  const std::vector<NodeRef> holders = roots_;
  const Trace& expanded = trace_.emplace(roots_, released);

  places.assign(entries.size(), -1);
  for (const Trace::Entry& entry : expanded.entries()) {
    const auto found = originals.find(entry.node);
    if (found != originals.end()) places[found->second] = static_cast<int>(origins.size());
    origins.push_back(found != originals.end() ? found->second : -1);
    if (entry.state == State::Ready) continue;
    const GivenScalars given = copier.given_scalars.at(entry.node);
    const auto first = static_cast<int>(scalars.recorded.size());
    for (int i = 0; i < given.count; ++i) scalars.moves.push_back({given.first + i, first + i});
    scalars.recorded.insert(scalars.recorded.end(), entry.node->scalars.begin(), entry.node->scalars.end());
  }
}

}  // namespace frit::plan
