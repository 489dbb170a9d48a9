#include "autograd/captured_graph.hpp"

#include <algorithm>

#include "ops/array/strided.hpp"
#include "plan/subgraph.hpp"

namespace frit::autograd {
namespace {

using graph::Node;
using graph::NodeRef;
using graph::State;
using ops::node_of;

// Sorts the ancestors of some nodes by where a replay gets them from.
class Ancestry {
 public:
  Ancestry(const Capture& capture, std::span<const Tensor> given) : start_(capture.start()) {
    for (std::size_t i = 0; i < given.size(); ++i) {
      if (given[i].defined()) given_[node_of(given[i]).get()] = i;
    }
  }

  [[nodiscard]] std::optional<std::size_t> place_among_given(const Node& node) const {
    const auto found = given_.find(&node);
    return found != given_.end() ? std::optional(found->second) : std::nullopt;
  }
  [[nodiscard]] bool is_constant(const Node& node) const { return node.order < start_ || node.is(State::Ready); }

  void add(Node& root) {
    for (std::vector<Node*> unread{&root}; !unread.empty();) {
      Node* const node = unread.back();
      unread.pop_back();
      if (!seen_.insert(node).second) continue;
      if (given_.contains(node)) {
        operands.push_back(node);
      } else if (is_constant(*node)) {
        constants.push_back(node);
      } else if (Capture::is_placeholder(*node)) {
        Capture::refuse("reads the grad of a tensor that it did not make");
      } else {
        computed.push_back(node);
        for (const NodeRef& input : node->inputs) unread.push_back(input.get());
      }
    }
  }

  std::vector<Node*> operands;
  std::vector<Node*> constants;
  std::vector<Node*> computed;

 private:
  std::uint64_t start_;
  std::unordered_map<const Node*, std::size_t> given_;
  std::unordered_set<const Node*> seen_;
};

plan::Subgraph subgraph_of(const Capture& capture, const Ancestry& ancestry, std::span<Node* const> results) {
  std::unordered_map<const Node*, int> numbers;
  for (const auto* nodes : {&ancestry.operands, &ancestry.constants, &ancestry.computed}) {
    for (const Node* node : *nodes) numbers.emplace(node, static_cast<int>(numbers.size()));
  }
  plan::Subgraph subgraph;
  for (const Node* node : ancestry.computed) {
    plan::Subgraph::Item item{.node = plan::bare_copy(*node, node->state), .draw = capture.draw_of(*node).value_or(-1)};
    for (const NodeRef& input : node->inputs) item.inputs.push_back(numbers.at(input.get()));
    subgraph.items.push_back(std::move(item));
  }
  for (const Node* result : results) subgraph.results.push_back(numbers.at(result));
  return subgraph;
}

Tensor view_of(const Tensor& base, const graph::Layout& layout) {
  return node_of(base)->is(State::View) ? ops::strided(base.detach(), layout)
                                        : ops::wrap(make_view(node_of(base), layout));
}

}  // namespace

CapturedGraph::CapturedGraph(const Capture& capture, std::span<const Tensor> given, std::span<const Tensor> results) {
  Ancestry ancestry(capture, given);
  std::vector<Node*> bases;
  std::unordered_map<const Node*, std::size_t> part_numbers;
  for (const Tensor& tensor : results) {
    Result& result = results_.emplace_back();
    if (!tensor.defined()) continue;
    const NodeRef& node = node_of(tensor);
    Node& base = node->base();
    if (const std::optional<std::size_t> place = ancestry.place_among_given(base)) {
      result = {Result::Source::Given, *place};
    } else if (ancestry.is_constant(base)) {
      result = {Result::Source::Constant, constant_results_.size()};
      constant_results_.push_back(tensor.detach());
      continue;
    } else {
      const auto [part, is_new] = part_numbers.try_emplace(&base, bases.size());
      if (is_new) ancestry.add(*bases.emplace_back(&base));
      result = {Result::Source::Part, part->second};
    }
    if (node->is(State::View)) result.view = layout_of(*node);
  }
  if (bases.empty()) return;
  const Device device = bases[0]->device;
  for (const Node* base : bases) {
    if (base->device != device) Capture::refuse(text("computes on both ", device, " and ", base->device));
    parts_.push_back({base->shape, base->dtype});
  }
  std::ranges::sort(ancestry.computed, {}, &Node::order);
  for (const Node* operand : ancestry.operands) operands_.push_back(ancestry.place_among_given(*operand).value_or(0));
  for (Node* constant : ancestry.constants) constant_operands_.push_back(ops::wrap(NodeRef::share(constant)));
  handle_ = ops::wrap(plan::handle_of(subgraph_of(capture, ancestry, bases), device));
}

Tensors CapturedGraph::call(std::span<const Tensor> given, std::span<const ops::RandomKey> keys) const {
  Tensors parts;
  if (!parts_.empty()) {
    ops::Record record(plan::subgraph_call_op(), {}, bool_);
    record.input(handle_);
    for (const std::size_t operand : operands_) record.input(given[operand]);
    for (const Tensor& constant : constant_operands_) record.input(constant);
    for (const ops::RandomKey key : keys) record.scalar(key.seed).scalar(key.stream);
    parts = record.submit_tuple(parts_);
  }
  Tensors results(results_.size());
  for (std::size_t i = 0; i < results.size(); ++i) {
    const auto& [source, index, view] = results_[i];
    if (source == Result::Source::None) continue;
    const Tensor& whole = source == Result::Source::Part    ? parts[index]
                          : source == Result::Source::Given ? given[index]
                                                            : constant_results_[index];
    results[i] = view ? view_of(whole, *view) : whole.detach();
  }
  return results;
}

}  // namespace frit::autograd
