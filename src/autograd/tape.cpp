#include "autograd/tape.hpp"

#include <algorithm>

#include "autograd/hooks.hpp"
#include "autograd/variable.hpp"

namespace frit {
namespace {

thread_local bool grad_enabled = true;
thread_local const SavedTensorHooks::Pack* pack_hook = nullptr;

}  // namespace

using autograd::TapeRef;
using detail::TensorAccess;

bool is_grad_enabled() { return grad_enabled; }
void set_grad_enabled(bool on) { grad_enabled = on; }

SavedTensorHooks::SavedTensorHooks(Pack pack) : pack_(std::move(pack)), before_(std::exchange(pack_hook, &pack_)) {}
SavedTensorHooks::~SavedTensorHooks() { pack_hook = before_; }

SavedTensorHooks::Pack autograd::current_pack() { return pack_hook != nullptr ? *pack_hook : nullptr; }

bool autograd::is_recorded(TensorList inputs) {
  return std::ranges::any_of(inputs, [](const Tensor& input) { return input.requires_grad(); }) && grad_enabled;
}

void autograd::attach(Tensor& result, std::string_view op, SmallVector<TapeRef, 2> inputs, SmallVector<Tensor, 2> saved,
                      Rule rule) {
  TapeRef tape = TapeRef::make(op, *ops::node_of(result));
  tape->inputs = std::move(inputs);
  tape->rule = std::move(rule);
  for (std::size_t i = 0; i < std::min<std::size_t>(saved.size(), 64); ++i) {
    if (saved[i].is(result) && !saved[i].requires_grad()) tape->saved_result |= axis_bit(i);
  }
  if (pack_hook != nullptr && *pack_hook) {
    for (Tensor& value : saved) {
      tape->packed.push_back(value.defined() ? (*pack_hook)(value.detach()) : nullptr);
      TensorAccess::set_node(value, {});
    }
  }
  tape->saved = std::move(saved);
  TensorAccess::set_tape(result, std::move(tape));
}

void autograd::attach_part(Tensor& result, const TapeRef& joint, std::size_t part) {
  attach(result, joint->name, {joint}, {}, pass_through);
  tape_of(result)->part = static_cast<int>(part);
}

Tensor autograd::if_needed_by(const Tensor& reader, const Tensor& value) {
  return reader.requires_grad() ? value : Tensor();
}

Tensor autograd::alias(const Tensor& x) { return differentiable("alias", x.detach(), {x}, {}, pass_through); }

Tensor autograd::gradient_through(const Backward& backward, Tensors inputs,
                                  const std::function<Tensor(const Tensors&)>& composed) {
  if (backward.memo.empty()) {
    Tensors wanted;
    for (Tensor& input : inputs) {
      if (input.requires_grad()) wanted.push_back(input = alias(input));
    }
    const Tensors found = grad({composed(inputs)}, wanted, {.seeds = {backward.grad}, .create_graph = true});
    auto next = found.begin();
    for (const Tensor& input : inputs) backward.memo.push_back(input.requires_grad() ? *next++ : Tensor());
  }
  return backward.memo[backward.input];
}

HookHandle register_hook(const Tensor& x, std::function<Tensor(const Tensor&)> hook) {
  ops::node_of(x, "register_hook");
  if (!x.requires_grad()) fail<AutogradError>("register_hook: the tensor does not require a gradient");
  // Removing it empties the hook, so that the handle need not keep the tape alive.
  auto variable = std::make_shared<autograd::HookVariable>();
  variable->function = std::make_shared<const std::function<Tensor(const Tensor&)>>(std::move(hook));
  const TapeRef& tape = autograd::tape_of(x);
  const std::scoped_lock lock(tape->mutex);
  std::erase_if(tape->hooks, [](const auto& other) { return !other->get(); });
  tape->hooks.push_back(variable);
  return HookHandle([weak = std::weak_ptr(variable)] {
    if (const auto alive = weak.lock()) alive->clear();
  });
}

void autograd::overwrite(std::string_view op, Tensor& target, Tensor value) {
  if (TensorAccess::stands_for_variable(target)) {
    fail<ValueError>(op,
                     ": this Tensor is a copy of a parameter's value, so the parameter would not change; write to "
                     "the Parameter, or take value() if a copy is meant");
  }
  if (!grad_enabled) {
    TensorAccess::set_node(target, ops::node_of(value));
    return;
  }
  if (target.requires_grad() && target.is_leaf()) {
    fail<AutogradError>(op, ": cannot write to a leaf that requires a gradient; do it under no_grad");
  }
  target = std::move(value);
}

bool Tensor::is_leaf() const { return !tape_ || !tape_->rule; }

Tensor& Tensor::set_requires_grad(bool on) & {
  if (on == requires_grad()) return *this;
  if (!is_leaf())
    fail<AutogradError>("requires_grad: the tensor is the result of ", tape_->name, ", not a leaf; use detach()");
  if (on && !is_complex(dtype())) ops::require_floating("requires_grad", *this);
  tape_ = on ? TapeRef::make("leaf", *node_) : TapeRef();
  return *this;
}

Tensor Tensor::detach() const { return ops::wrap(node_); }

Tensor Tensor::grad() const {
  if (!tape_) return {};
  const std::scoped_lock lock(tape_->mutex);
  return tape_->grad ? tape_->grad->get() : Tensor();
}

void autograd::set_gradient(TapeNode& leaf, Tensor gradient) {
  VariableRef ended;  // Destroyed after the lock is gone.
  const std::scoped_lock lock(leaf.mutex);
  if (!gradient.defined()) {
    ended.swap(leaf.grad);
    leaf.is_grad_spent = false;
  } else if (leaf.grad) {
    leaf.grad->swap(gradient);
  } else {
    leaf.grad = std::make_shared<Variable>(std::move(gradient));
  }
}

void Tensor::set_grad(const Tensor& gradient) const {
  if (!tape_ && !gradient.defined()) return;
  if (!tape_ || !is_leaf()) fail<AutogradError>("grad: only a leaf that requires a gradient has one");
  if (gradient.defined()) {
    if (gradient.shape() != shape())
      fail<ShapeError>("grad: a gradient of shape ", gradient.shape(), " does not fit ", shape());
    if (gradient.dtype() != dtype())
      fail<DTypeError>("grad: a ", gradient.dtype(), " gradient does not fit a ", dtype(), " tensor");
    if (gradient.device() != device())
      fail<DeviceError>("grad: a gradient on ", gradient.device(), " does not fit a tensor on ", device());
  }
  set_gradient(*tape_, gradient.detach());
}

}  // namespace frit
