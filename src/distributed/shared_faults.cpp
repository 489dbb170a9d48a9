#include "distributed/shared_faults.hpp"

#include <map>
#include <mutex>

#include "autograd/hooks.hpp"
#include "autograd/variable.hpp"
#include "distributed/collectives.hpp"
#include "frit/ops.hpp"
#include "ops/recording/faults.hpp"

namespace frit::distributed {
namespace {

class FaultWatcher final : public autograd::GradientWatcher {
 public:
  explicit FaultWatcher(Group group) : group_(std::move(group)) {}

  void add(const Parameter& parameter) { parameters_.emplace_back(detail::VariableAccess::variable(parameter)); }

  std::unique_ptr<Pass> begin() override {
    auto pass = std::make_unique<Sharing>(group_);
    for (const std::weak_ptr<Tensor>& weak : parameters_) {
      const Parameter parameter = detail::VariableAccess::parameter(weak.lock());
      if (parameter.defined() && parameter.requires_grad()) pass->parameters.push_back(parameter);
    }
    return pass;
  }

 private:
  struct Sharing final : Pass {
    explicit Sharing(const Group& among) : group(among) {}

    void ready(std::size_t parameter, const Tensor& share) override {
      if (share.defined() || reached.empty()) reached.push_back(parameters[parameter]);
    }
    void finish() override { share_gradient_faults(reached, group); }

    const Group& group;
    std::vector<Parameter> reached;
  };

  Group group_;
  std::vector<std::weak_ptr<Tensor>> parameters_;  // They own the watcher.
};

}  // namespace

Tensor shared_witness(const Tensors& tensors, Device device, const Group& group) {
  Tensor has_failed = zeros({1}, {int32, device});
  for (const Tensor& witness : ops::witnesses_of(tensors)) {
    const TensorOptions there{int32, witness.device()};
    has_failed = has_failed | ops::unless_failed(ones({1}, there), zeros({1}, there), witness).to(device);
  }
  const Tensor anywhere = reduced("the check of indices", has_failed, ReduceOp::Max, group);
  return ops::unless_failed_remotely(anywhere, tensors);
}

void share_gradient_faults(const std::vector<Parameter>& parameters, const Group& group) {
  Tensors gradients;
  for (const Parameter& parameter : parameters) gradients.push_back(parameter.grad());
  const Tensor witness = shared_witness(gradients, parameters.at(0).device(), group);
  gradients = ops::depending_on(std::move(gradients), witness);
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    if (gradients[i].defined() && !gradients[i].requires_grad()) parameters[i].set_grad(gradients[i]);
  }
}

std::shared_ptr<autograd::GradientWatcher> watch_for_faults(const Parameter& parameter, const Group& group) {
  static std::mutex mutex;
  static std::map<const Communicator*, std::weak_ptr<FaultWatcher>> by_group;
  const std::scoped_lock lock(mutex);
  std::weak_ptr<FaultWatcher>& known = by_group[Communicator::of(group).get()];
  std::shared_ptr<FaultWatcher> watcher = known.lock();
  if (!watcher) {
    known = watcher = std::make_shared<FaultWatcher>(group);
    autograd::watch_gradients(watcher);
  }
  watcher->add(parameter);
  return watcher;
}

}  // namespace frit::distributed
