#pragma once

#include <functional>
#include <initializer_list>
#include <mutex>
#include <span>

#include "frit/autograd.hpp"
#include "ops/record.hpp"
#include "ops/slices.hpp"

namespace frit::autograd {

// What a derivative gets to see.
struct Backward {
  const Tensor& grad;
  std::size_t input;  // Whose gradient is wanted.
  const Shape& input_shape;
  std::span<const Tensor> saved;
  std::vector<Tensor>& memo;  // Empty at first, and kept from one input's call to the next.
};

// Returns the gradient of one input. It may still be broadcast, or in another dtype or on another device.
using Rule = std::function<Tensor(const Backward&)>;

using TapeRef = detail::Ref<TapeNode>;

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

  std::mutex mutex;  // Guards the rest.
  DType dtype;
  Device device;
  bool released = false;
  SmallVector<Tensor, 2> saved;
  std::vector<SavedTensorHooks::Unpack> packed;  // In place of `saved`, if there were hooks.
  Tensor grad;                                   // A leaf's.
};

inline const TapeRef& tape_of(const Tensor& tensor) { return detail::TensorAccess::tape(tensor); }

using TensorList = std::initializer_list<std::reference_wrapper<const Tensor>>;

// Whether an operation on `inputs` has to be put on the tape.
bool is_recorded(TensorList inputs);

// Puts `result` on the tape. `saved` may hold undefined tensors, for values that no wanted gradient reads.
void attach(Tensor& result, std::string_view op, SmallVector<TapeRef, 2> inputs, SmallVector<Tensor, 2> saved,
            Rule rule);

// `result`, on the tape if any of `inputs` is.
template <class Derivative>
Tensor differentiable(std::string_view op, Tensor result, TensorList inputs, std::initializer_list<Tensor> saved,
                      Derivative&& rule) {
  if (!is_recorded(inputs) || !is_floating(result.dtype())) return result;
  SmallVector<TapeRef, 2> edges;
  for (const Tensor& input : inputs) edges.push_back(tape_of(input));
  attach(result, op, std::move(edges), saved, std::forward<Derivative>(rule));
  return result;
}

// `value` if the gradient of `reader` is wanted, and otherwise undefined.
Tensor if_needed_by(const Tensor& reader, const Tensor& value);

// The rule of an operation that only broadcasts, converts or moves.
inline Tensor pass_through(const Backward& backward) { return backward.grad; }

// Gives `target` a new value of its own shape and dtype, as `+=` does.
void overwrite(std::string_view op, Tensor& target, Tensor value);

}  // namespace frit::autograd
