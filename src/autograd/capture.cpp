#include "autograd/capture.hpp"

#include "autograd/rerun.hpp"
#include "core/scoped_value.hpp"
#include "frit/compile.hpp"

namespace frit::autograd {
namespace {

using detail::TensorAccess;
using graph::Node;
using graph::NodeRef;
using graph::State;

std::atomic<std::uint64_t> switches{0};

constexpr ops::Operation placeholder_op{
    {"placeholder", ComplexInputs::Converts}, [](plan::Builder&, const plan::Call&) -> plan::Values {
      fail<ValueError>("compile: a tensor that a compiled function kept, and did not return, has no value");
    }};

NodeRef placeholder_node(const Shape& shape, DType dtype, Device device) {
  NodeRef node = NodeRef::make(State::Pending, shape, dtype, device);
  node->op = &placeholder_op;
  node->order = graph::next_order();
  return node;
}

// No program's own seed is this.
std::uint64_t deferred_seed() { return ~ops::unchosen_seed(); }

}  // namespace

std::uint64_t capture_number() {
  const Capture* const capture = Capture::current();
  return capture != nullptr ? capture->start() : 0;
}

void note_mode_switch() { ++switches; }
std::uint64_t mode_switches() { return switches; }

Capture*& Capture::of_this_thread() {
  thread_local Capture* capture = nullptr;
  return capture;
}

void Capture::refuse(std::string_view what) {
  Capture* const capture = current();
  if (capture == nullptr) return;
  if (capture->refusal_.empty())
    capture->refusal_ = text("compile: the function ", what, "; do that outside it, or call it uncompiled");
  throw CompileError(capture->refusal_);
}

bool Capture::varies(const Node& node) {
  const Capture* const capture = current();
  if (capture == nullptr) return false;
  std::unordered_set<const Node*> seen;
  for (std::vector<const Node*> unread{&node}; !unread.empty();) {
    const Node* const next = unread.back();
    unread.pop_back();
    if (next->order < capture->start_ || next->is(State::Ready) || !seen.insert(next).second) continue;
    if (is_placeholder(*next) || capture->draw_of(*next)) return true;
    for (const NodeRef& input : next->inputs) unread.push_back(input.get());
  }
  return false;
}

bool Capture::is_outside(const Variable& variable) {
  const Capture* const capture = current();
  return capture != nullptr && variable.made_in != capture->start_;
}

void Capture::run(const std::function<void()>& work) {
  struct Counted {
    Counted() { ++count; }
    Counted(const Counted&) = delete;
    Counted& operator=(const Counted&) = delete;
    ~Counted() { --count; }
  } const counted;
  const ScopedValue<Capture*> active(of_this_thread(), this);
  // Like the second run of a checkpointed function, it has private copies of the variables.
  FirstRun no_first_run;
  const Rerun copies(no_first_run, [this](Variable& variable) -> Tensor& { return copy_of(variable); });
  const SavedTensorHooks callers_hooks_off(nullptr);
  refusal_.clear();
  try {
    work();
  } catch (...) {
    if (refusal_.empty()) throw;
  }
  if (!refusal_.empty()) throw CompileError(refusal_);
}

void Capture::suspended(const std::function<void()>& work) {
  const ScopedValue<Capture*> none(of_this_thread(), nullptr);
  work();
}

Tensor& Capture::copy_of(Variable& variable) {
  if (variable.made_in == start_) return variable;
  if (const auto found = by_variable_.find(&variable); found != by_variable_.end()) return found->second->copy;
  if (is_closed_) refuse("has a derivative that reads a tensor which the forward pass did not");
  const Tensor stand_in = placeholder(variable);
  // The weak pointer also keeps the address from being used again.
  Captured& captured = variables.emplace_back(variable.weak_from_this(), stand_in, stand_in);
  by_variable_[&variable] = &captured;
  return captured.copy;
}

Tensor Capture::placeholder(const Tensor& like) {
  Tensor made = like.defined() ? ops::wrap(placeholder_node(like.shape(), like.dtype(), like.device())) : Tensor();
  const TapeRef& original = tape_of(like);
  if (!original) return made;
  const Tensor gradient = ops::wrap(placeholder_node(original->shape, original->dtype, original->device));
  const TapeRef tape = TapeRef::make(original->name, *ops::node_of(gradient));
  if (original->rule) {
    tape->rule = pass_through;
  } else {
    // A stand-in for the leaf's gradient, which shows whether the function reads, adds to or clears that.
    tape->grad = std::make_shared<Variable>(gradient);
    leaves_.push_back({tape, tape->grad, gradient});
  }
  TensorAccess::set_tape(made, tape);
  return made;
}

bool Capture::is_placeholder(const Node& node) { return node.op == &placeholder_op; }

void Capture::add(const NodeRef& node) {
  node->order = graph::next_order();
  if (!is_closed_) nodes_.push_back(node);
}

ops::RandomKey Capture::defer_draw(Draw draw) {
  if (is_closed_) refuse("has a derivative that draws random numbers");
  draws.push_back(std::move(draw));
  return {deferred_seed(), draws.size() - 1};
}

std::optional<int> Capture::draw_of(const Node& node) const {
  const bool is_random = node.op != nullptr && node.op->traced_as == TracedAs::RandomDraw;
  if (!is_random || node.scalars[0].as<std::uint64_t>() != deferred_seed()) return std::nullopt;
  return node.scalars[1].as<int>();
}

void Capture::check_gradients_untouched() {
  for (const Leaf& leaf : std::exchange(leaves_, {})) {
    if (leaf.tape->grad != leaf.grad || !leaf.grad->is(leaf.grad_value))
      refuse("changes the grad of a tensor that it did not make, as backward and zero_grad do");
  }
}

std::vector<NodeRef> Capture::close(const Tensors& results) {
  is_closed_ = true;
  check_gradients_untouched();
  std::vector<NodeRef> nodes = std::exchange(nodes_, {});
  // Backwards, so that dropping a node frees its inputs before they are looked at.
  for (std::size_t i = nodes.size(); i-- > 0;) {
    if (nodes[i]->use_count() == 1 || nodes[i]->is(State::Ready)) nodes[i] = {};
  }
  std::erase(nodes, NodeRef());
  std::unordered_map<const Node*, std::uint32_t> known_references;
  // A view's own reference to its base is known once all those to the view are.
  const auto count_reference = [&](const NodeRef& node) {
    if (++known_references[node.get()] == node->use_count() && node->is(State::View))
      ++known_references[node->inputs[0].get()];
  };
  for (const Tensor& result : results) {
    if (result.defined()) count_reference(ops::node_of(result));
  }
  for (const NodeRef& node : nodes) {
    count_reference(node);
    for (const NodeRef& input : node->inputs) count_reference(input);
  }
  std::erase_if(nodes, [&](const NodeRef& node) {
    return node->is(State::Tuple) || node->use_count() == known_references[node.get()];
  });
  return nodes;
}

}  // namespace frit::autograd
