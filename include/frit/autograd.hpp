#pragma once

#include <functional>

#include "frit/tensor.hpp"

namespace frit {

/// Whether this thread records gradients.
FRIT_API bool is_grad_enabled();

/// Turns the recording of gradients on or off for this thread.
FRIT_API void set_grad_enabled(bool on);

/// While it lives, this thread records gradients or does not.
class GradMode {
 public:
  explicit GradMode(bool on) { set_grad_enabled(on); }
  GradMode(const GradMode&) = delete;
  GradMode& operator=(const GradMode&) = delete;
  ~GradMode() { set_grad_enabled(before_); }

 private:
  bool before_ = is_grad_enabled();
};

/// While it lives, this thread records no gradients.
class NoGrad : GradMode {
 public:
  NoGrad() : GradMode(false) {}
};

/// `const auto guard = no_grad();` turns gradients off for the rest of the scope.
[[nodiscard]] inline NoGrad no_grad() { return {}; }

/// While it lives, each value that this thread saves for a backward pass goes through `pack`, which returns the
/// function that brings it back. Use it to move saved values to another device or dtype.
class FRIT_API SavedTensorHooks {
 public:
  using Unpack = std::function<Tensor()>;
  using Pack = std::function<Unpack(const Tensor&)>;

  explicit SavedTensorHooks(Pack pack);
  SavedTensorHooks(const SavedTensorHooks&) = delete;
  SavedTensorHooks& operator=(const SavedTensorHooks&) = delete;
  ~SavedTensorHooks();

 private:
  Pack pack_;
  const Pack* before_;
};

struct GradOptions {
  Tensors seeds = {};         ///< One for each output. An output with one element needs none.
  bool retain_graph = false;  ///< Keeps the saved values, so that another pass can run.
  bool create_graph = false;  ///< Makes the gradients differentiable, and retains the graph.
  bool allow_unused = false;  ///< An input that no output depends on gets an undefined tensor, not an error.
};

/// The gradients of `outputs` by `inputs`. No leaf's `grad` changes.
FRIT_API Tensors grad(const Tensors& outputs, const Tensors& inputs, const GradOptions& options = {});

/// The gradient of one output by one input.
inline Tensor grad(const Tensor& output, const Tensor& input, const GradOptions& options = {}) {
  return grad(Tensors{output}, Tensors{input}, options)[0];
}

/// Removes the hook that it was returned for. Dropping it does not.
class HookHandle {
 public:
  explicit HookHandle(std::function<void()> remove) : remove_(std::move(remove)) {}
  void remove() const { remove_(); }

 private:
  std::function<void()> remove_;
};

/// Calls `hook` with the whole gradient of `x` in every backward pass. A defined result replaces the gradient.
FRIT_API HookHandle register_hook(const Tensor& x, std::function<Tensor(const Tensor& gradient)> hook);

/// What a user's derivative gets to see.
struct GradientCall {
  Tensors inputs;
  Tensors outputs;
  Tensors gradients;  ///< One for each output; zeros for one that was not used.
};

/// Returns one gradient for each input. An undefined tensor stands for zeros.
using GradientRule = std::function<Tensors(const GradientCall&)>;

/// `outputs`, with `rule` as their derivative by `inputs`, however they were computed. Higher derivatives go through
/// the rule's own operations.
FRIT_API Tensors with_gradient(const Tensors& outputs, const Tensors& inputs, GradientRule rule);

/// `function(inputs)`, which saves nothing for the backward pass and is run again there, with the same random numbers
/// and autocast mode. It must do the same both times, and what it refers to must live until then.
FRIT_API Tensors checkpoint(std::function<Tensors(const Tensors&)> function, const Tensors& inputs);

/// `checkpoint` of a function from one tensor to one, such as `std::ref(module)`.
inline Tensor checkpoint(std::function<Tensor(const Tensor&)> function, const Tensor& input) {
  return checkpoint([each = std::move(function)](const Tensors& all) { return Tensors{each(all[0])}; },
                    Tensors{input})[0];
}

}  // namespace frit
