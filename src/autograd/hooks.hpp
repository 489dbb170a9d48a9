#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string_view>

#include "frit/autograd.hpp"
#include "frit/parameter.hpp"

// The ways in which `frit::distributed` takes part in backward passes.
namespace frit::autograd {

// `outputs`, with `rule` as their derivative by `inputs`. Nothing is saved. The rule gets an undefined gradient for an
// output that was not used, and may give one.
FRIT_API Tensors joint_gradient(std::string_view op, const Tensors& outputs, const Tensors& inputs,
                                std::function<Tensors(const Tensors& gradients)> rule);

// Is told of each parameter's gradient as soon as `backward` has it, so that what it records runs in mid-pass.
class FRIT_API GradientWatcher {
 public:
  class FRIT_API Pass {
   public:
    virtual ~Pass() = default;

    // Once for each parameter. The share is undefined if the pass has none for it, and is not yet part of `grad`.
    virtual void ready(std::size_t parameter, const Tensor& share) = 0;
    // After the shares have been added, and after the watchers that came later have finished.
    virtual void finish() = 0;

    std::vector<Parameter> parameters;  // Some may be undefined. If the pass reaches none, nothing is called.
  };

  virtual ~GradientWatcher() = default;
  virtual std::unique_ptr<Pass> begin() = 0;
};

// Until `watcher` is destroyed.
FRIT_API void watch_gradients(const std::shared_ptr<GradientWatcher>& watcher);

// Whether this thread's backward passes leave the watchers out.
FRIT_API bool& skips_watchers();

std::vector<std::unique_ptr<GradientWatcher::Pass>> begin_watching();

// What this thread's innermost `SavedTensorHooks` does, or an empty function.
FRIT_API SavedTensorHooks::Pack current_pack();

struct Derivation {
  std::size_t source;
  std::function<Tensor(const Tensor&)> repeat;  // On a source that was made in the same way.
};

// Whether this thread is running a checkpointed function for the second time.
FRIT_API bool is_recomputing();

// Tells a checkpointed function that it depends on these, though it has recorded no operation on them.
FRIT_API void mark_as_read(const Tensors& tensors);

// Whether both are one value with one gradient.
FRIT_API bool is_same(const Tensor& a, const Tensor& b);

// How `value` comes from one of `sources`, if it is by views and pending conversions alone.
FRIT_API std::optional<Derivation> derivation_of(const Tensor& value, const Tensors& sources);

}  // namespace frit::autograd
