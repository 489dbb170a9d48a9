#pragma once

#include <functional>
#include <initializer_list>
#include <mutex>
#include <span>

#include "core/dtype.hpp"
#include "frit/autograd.hpp"
#include "ops/array/slices.hpp"
#include "ops/recording/record.hpp"

namespace frit::autograd {

struct Variable;

using TapeRef = detail::Ref<TapeNode>;

// What a derivative gets to see.
struct Backward {
  const Tensor& grad;
  std::size_t input;  // Whose gradient is wanted.
  const Shape& input_shape;
  std::span<const Tensor> saved;
  std::vector<Tensor>& memo;  // Empty at first, and kept from one input's call to the next.
  const TapeRef& node;
  std::span<const Tensor> parts;  // In place of `grad` for several results; undefined or missing for unused ones.
  // The rules that scatter add to this, in a wide dtype, and return nothing. So many lookups share one gradient.
  Tensor& scattered;
};

// Returns the gradient of one input. It may still be broadcast, or in another dtype or on another device. While
// gradients are recorded, it must itself be differentiable.
using Rule = std::function<Tensor(const Backward&)>;

// Holds a gradient hook until it is removed, which any thread may do at any time.
struct HookVariable {
  using Function = std::shared_ptr<const std::function<Tensor(const Tensor&)>>;

  Function get() {
    const std::scoped_lock lock(mutex);
    return function;
  }
  void clear() {
    Function dropped;  // Destroyed after the lock is gone.
    const std::scoped_lock lock(mutex);
    dropped.swap(function);
  }

  std::mutex mutex;
  Function function;
};

// How one tensor was computed, or, without a rule, a leaf.
struct TapeNode final : detail::Counted {
  TapeNode(std::string_view op, const graph::Node& value)
      : name(op), order(graph::next_order()), shape(value.shape), dtype(value.dtype), device(value.device) {}

  std::string_view name;
  std::uint64_t order;
  Shape shape;
  SmallVector<TapeRef, 2> inputs;  // Null for those that need no gradient.
  Rule rule;
  std::unique_ptr<ops::Slicing> slicing;  // If it is a slice, whose gradient is assembled with its siblings'.

  int part = -1;              // If it is one of the several results of its one input.
  AxisMask saved_result = 0;  // The saved values that are the result itself, which cannot hold this node.

  std::mutex mutex;  // Guards the rest.
  DType dtype;
  Device device;
  bool released = false;
  SmallVector<Tensor, 2> saved;
  std::vector<SavedTensorHooks::Unpack> packed;  // If there were hooks. `saved` then holds only the tapes.
  std::vector<std::shared_ptr<HookVariable>> hooks;
  // A leaf's:
  std::shared_ptr<Variable> grad;  // Null for none.
  bool is_frozen = false;
  bool is_grad_spent = false;  // A step has failed with it, so the next gradient replaces it.
};

inline const TapeRef& tape_of(const Tensor& tensor) { return detail::TensorAccess::tape(tensor); }

using ops::TensorList;

// Whether an operation on `inputs` has to be put on the tape.
bool is_recorded(TensorList inputs);

// Puts `result` on the tape. `saved` may hold undefined tensors, for values that no wanted gradient reads.
void attach(Tensor& result, std::string_view op, SmallVector<TapeRef, 2> inputs, SmallVector<Tensor, 2> saved,
            Rule rule);

// `result`, on the tape if any of `inputs` is.
template <class Derivative>
Tensor differentiable(std::string_view op, Tensor result, TensorList inputs, std::initializer_list<Tensor> saved,
                      Derivative&& rule) {
  if (!is_recorded(inputs) || !is_inexact(result.dtype())) return result;
  SmallVector<TapeRef, 2> edges;
  for (const Tensor& input : inputs) edges.push_back(tape_of(input));
  attach(result, op, std::move(edges), saved, std::forward<Derivative>(rule));
  return result;
}

// Puts `result` on the tape as the given one of the several results of `joint`, whose rule then runs once for all.
void attach_part(Tensor& result, const TapeRef& joint, std::size_t part);

// `value` if the gradient of `reader` is wanted, and otherwise undefined.
Tensor if_needed_by(const Tensor& reader, const Tensor& value);

// The rule of an operation that only broadcasts, converts or moves.
inline Tensor pass_through(const Backward& backward) { return backward.grad; }

// Gives a leaf's gradient a new value, which its views show too. An undefined one ends it.
void set_gradient(TapeNode& leaf, Tensor gradient);

// `x` with a tape node of its own, so that a gradient by it is a partial one.
Tensor alias(const Tensor& x);

// A differentiable gradient for an operation whose own kernels have none: that of the equal `composed(inputs)`.
Tensor gradient_through(const Backward& backward, Tensors inputs,
                        const std::function<Tensor(const Tensors&)>& composed);

// Gives `target` a new value of its own shape and dtype, as `+=` does.
void overwrite(std::string_view op, Tensor& target, Tensor value);

}  // namespace frit::autograd
