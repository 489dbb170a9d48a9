#pragma once

#include <functional>

#include "frit/tensor.hpp"

namespace frit {

/// Whether this thread records gradients.
FRIT_API bool is_grad_enabled();

/// Turns the recording of gradients on or off for this thread.
FRIT_API void set_grad_enabled(bool on);

/// While it lives, this thread records no gradients.
class NoGrad {
 public:
  NoGrad() { set_grad_enabled(false); }
  NoGrad(const NoGrad&) = delete;
  NoGrad& operator=(const NoGrad&) = delete;
  ~NoGrad() { set_grad_enabled(before_); }

 private:
  bool before_ = is_grad_enabled();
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

}  // namespace frit
