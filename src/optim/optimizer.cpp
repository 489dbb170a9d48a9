#include <algorithm>
#include <set>

#include "autograd/capture.hpp"
#include "autograd/tape.hpp"
#include "autograd/variable.hpp"
#include "frit/alias.hpp"
#include "frit/autocast.hpp"
#include "frit/autograd.hpp"
#include "frit/ops.hpp"
#include "frit/optim.hpp"
#include "frit/runtime.hpp"
#include "graph/outcome.hpp"
#include "graph/pending.hpp"
#include "ops/recording/faults.hpp"
#include "optim/state.hpp"
#include "plan/evaluate.hpp"

namespace frit::optim {
namespace {

using detail::VariableAccess;
using ops::node_of;

// For each device, an empty tensor that is invalid if a gradient there is.
Tensors witnesses_of(const std::vector<Parameter>& parameters) {
  Tensors gradients;
  gradients.reserve(parameters.size());
  for (const Parameter& parameter : parameters) gradients.push_back(parameter.grad());
  return ops::witnesses_of(gradients);
}

// A loop that clears the gradients after its step does not get there if that raises. The next ones must not be added to
// these, which may never be computable.
template <class Work>
void spending_gradients_on_error(const std::vector<Parameter>& parameters, const Work& step) {
  try {
    step();
  } catch (...) {
    for (const Parameter& parameter : parameters) {
      const autograd::TapeRef leaf = autograd::tape_of(parameter.value());
      if (!leaf) continue;
      const std::scoped_lock lock(leaf->mutex);
      leaf->is_grad_spent = true;
    }
    throw;
  }
}

// The module may have been moved or converted since the state was made.
Tensor fitted_state(const Tensor& state, const Tensor& parameter) {
  const bool is_too_narrow = is_floating(state.dtype()) && item_size(state.dtype()) < 4;
  const bool is_too_wide = !supports(parameter.device(), state.dtype());
  return (is_too_narrow || is_too_wide ? state.to(is_complex(state.dtype()) ? complex64 : float32) : state)
      .to(parameter.device());
}

// The new values of one step. They replace the old ones all at once, or not at all.
class Transaction {
 public:
  Transaction(Tensor skip, const Tensors& witnesses) : skip_(std::move(skip)), witnesses_(witnesses) {}

  // Whether the step has to be skipped on `device`, as asked or because of a bad index.
  const Tensor& skipped(Device device) {
    const auto found = std::ranges::find(skipped_, device, &Tensor::device);
    if (found != skipped_.end()) return *found;
    const Tensor asked = skip_.defined() ? skip_.to(device) : zeros({}, {bool_, device});
    return skipped_.emplace_back(
        ops::unless_failed(ones({}, {bool_, device}), asked, *std::ranges::find(witnesses_, device, &Tensor::device)));
  }

  struct Count {
    Tensor current;  // This step's number, or 0 if it is skipped. One tensor for both saves each update a binding.
    Tensor stored;
  };

  // Parameters that have always stepped together share one counter.
  Count next_step(const Tensor& step, Device device) {
    Count& next = steps_[{step.defined() ? node_of(step).get() : nullptr, node_of(skipped(device)).get()}];
    if (next.current.defined()) return next;
    const Tensor before = step.defined() ? step.to(device) : zeros({}, {.dtype = int32, .device = device});
    next.current = where(skipped(device), 0, before + 1);
    next.stored = maximum(before, next.current);
    return next;
  }

  // Ties all of an update to the step's number. Otherwise its first operations would join the kernel that makes the
  // gradient, and store results that the rest reads back. An invalid gradient becomes zeros.
  static Tensor once_counted(const Count& count, const Tensor& gradient) {
    static constexpr ops::Operation op{{.name = "step", .complex = ComplexInputs::Componentwise, .inherits_faults = 1},
                                       [](ops::Builder& builder, const ops::Call& call) -> ops::Values {
                                         static const kernel::Formula gated("step, gradient",
                                                                            "where(step == 0, 0, gradient)");
                                         return {builder.map(gated, call.dtype, call.inputs)};
                                       }};
    return ops::Record(op, gradient.shape(), widened(gradient.dtype())).inputs({count.current, gradient}).submit();
  }

  static Tensor unless_skipped(const Count& count, const Tensor& before, const Tensor& after) {
    static constexpr ops::Operation op{
        {"step", ComplexInputs::Componentwise}, [](ops::Builder& builder, const ops::Call& call) -> ops::Values {
          static const kernel::Formula chosen("step, before, after", "where(step == 0, before, after)");
          return {builder.map(chosen, call.dtype, call.inputs)};
        }};
    if (node_of(after, "step")->shape != before.shape()) {
      fail<ShapeError>("step: an update turned shape ", before.shape(), " into ", after.shape());
    }
    const Tensor fitted = is_complex(after.dtype()) != is_complex(before.dtype()) ? after.to(before.dtype()) : after;
    return ops::Record(op, before.shape(), before.dtype()).inputs({count.current, before, fitted}).submit();
  }

  // With the updates so far, which matters if parameters share memory.
  [[nodiscard]] Tensor value_of(const Parameter& variable) const {
    return autograd::staged_value(variables_, variable);
  }

  void add(const Parameter& variable, Tensor value, StateDict& place, StateDict state) {
    autograd::stage_write(variables_, variable, std::move(value));
    states_.emplace_back(&place, std::move(state));
  }

  void commit() {
    skipped_.clear();
    steps_.clear();
    std::vector<graph::NodeRef> kept;  // Another thread may assign the variables as soon as they have been swapped.
    std::vector<graph::Node*> targets = nodes();
    for (const Tensor& witness : witnesses_) targets.push_back(node_of(witness).get());
    kept.reserve(targets.size());
    for (graph::Node* target : targets) kept.push_back(graph::NodeRef::share(target));
    exchange();
    // The old values are kept only to undo the step, so the plan may overwrite them.
    const std::vector<graph::Node*> replaced = nodes();
    std::vector<Device> finished;
    try {
      plan::evaluate(targets, {.nodes = replaced, .finished = &finished});
    } catch (...) {
      forget(finished);
      exchange();
      throw;
    }
  }

 private:
  [[nodiscard]] std::vector<graph::Node*> nodes() const {
    std::vector<graph::Node*> found;
    found.reserve(variables_.size());
    for (const autograd::VariableWrite& write : variables_) found.push_back(node_of(write.value).get());
    for (const auto& [place, state] : states_) {
      for (const auto& [name, tensor] : state) found.push_back(node_of(tensor).get());
    }
    return found;
  }

  void exchange() {
    autograd::exchange_variables(variables_);
    for (auto& [place, state] : states_) std::swap(*place, state);
  }

  // Each device has a plan of its own, and one that has run cannot be undone.
  void forget(const std::vector<Device>& devices) {
    const auto has_run = [&](const Tensor& value) { return std::ranges::count(devices, value.device()) > 0; };
    std::erase_if(variables_, [&](const autograd::VariableWrite& write) { return has_run(write.value); });
    std::erase_if(states_, [&](const auto& state) { return has_run(state.first->at("step")); });
  }

  Tensor skip_;
  const Tensors& witnesses_;
  std::vector<Tensor> skipped_;
  std::map<std::pair<const graph::Node*, const graph::Node*>, Count> steps_;
  std::vector<autograd::VariableWrite> variables_;
  std::vector<std::pair<StateDict*, StateDict>> states_;
};

}  // namespace

Tensor& Optimizer::Update::state(const std::string& name) {
  Tensor& tensor = states[name];
  if (!tensor.defined()) tensor = zeros(value.shape(), {widened(value.dtype()), value.device()});
  return tensor;
}

Optimizer::Optimizer(std::vector<Parameter> params, Hyperparameters defaults) : defaults_(std::move(defaults)) {
  if (params.empty())
    fail<ValueError>("optimizer: there are no parameters; does FRIT_MEMBERS list the module's members?");
  add_param_group({std::move(params)});
}

void Optimizer::add_param_group(ParamGroup group) {
  std::set<const Tensor*> seen;
  for (const ParamGroup& earlier : groups_) {
    for (const Parameter& parameter : earlier.params) seen.insert(VariableAccess::variable(parameter).get());
  }
  for (const Parameter& parameter : group.params) {
    if (!parameter.defined()) fail<ValueError>("optimizer: a parameter is undefined");
    if (!seen.insert(VariableAccess::variable(parameter).get()).second)
      fail<ValueError>("optimizer: a parameter of shape ", parameter.shape(), " is listed twice");
  }
  for (const auto& [name, value] : group.options) {
    if (!defaults_.contains(name) && std::ranges::count(optional_settings, name) == 0)
      fail<ValueError>("optimizer: it has no setting '", name, "'");
  }
  group.options.insert(defaults_.begin(), defaults_.end());
  groups_.push_back(std::move(group));
}

double Optimizer::lr() const {
  if (groups_.empty() || !groups_[0].options.contains("lr")) fail<ValueError>("optimizer: it has no learning rate");
  return groups_[0].options.at("lr");
}

void Optimizer::set_lr(double rate) {
  if (!(rate >= 0)) fail<ValueError>("set_lr: ", rate, " is not 0 or more");
  for (ParamGroup& group : groups_) group.options["lr"] = rate;
}

StateDict Optimizer::state(const Parameter& parameter) const {
  const auto found = states_.find(VariableAccess::variable(parameter));
  return found == states_.end() ? StateDict() : found->second;
}

void Optimizer::zero_grad() {
  for (const ParamGroup& group : groups_) {
    for (const Parameter& parameter : group.params) parameter.set_grad({});
  }
}

void Optimizer::step_unless(const Tensor& skip) {
  autograd::Capture::refuse("steps an optimizer");
  if (skip.defined() && (skip.ndim() != 0 || skip.dtype() != bool_))
    fail<ValueError>("step_unless: needs a zero-rank bool tensor, not ", skip.dtype(), " ", skip.shape());
  std::vector<Parameter> all;
  for (const ParamGroup& group : groups_) all.insert(all.end(), group.params.begin(), group.params.end());
  spending_gradients_on_error(all, [&] {
    Tensors witnesses = witnesses_of(all);
    update_all(skip, witnesses);
    ops::report_skipped_updates(std::move(witnesses));
  });
}

void Optimizer::update_all(const Tensor& skip, const Tensors& witnesses) {
  const NoGrad guard;
  const Autocast off(std::nullopt);
  graph::PendingList::current().expect_flush();
  Transaction transaction(skip, witnesses);
  for (const ParamGroup& group : groups_) {
    for (const Parameter& parameter : group.params) {
      Update change{.value = transaction.value_of(parameter), .grad = parameter.grad()};
      if (!change.grad.defined()) continue;
      const Tensor value = change.value;
      StateDict& place = states_[VariableAccess::variable(parameter)];
      change.states = place;
      const Transaction::Count count = transaction.next_step(change.states["step"], value.device());
      change.step = count.current;
      change.grad = Transaction::once_counted(count, change.grad);
      change.states.erase("step");
      for (auto& [name, tensor] : change.states) tensor = fitted_state(tensor, value);
      const StateDict before = change.states;
      update(change, group.options);
      for (auto& [name, tensor] : change.states) {
        tensor =
            Transaction::unless_skipped(count, before.contains(name) ? before.at(name) : zeros_like(tensor), tensor);
      }
      change.states["step"] = count.stored;
      transaction.add(parameter, Transaction::unless_skipped(count, value, change.value), place,
                      std::move(change.states));
    }
  }
  transaction.commit();
}

}  // namespace frit::optim

void frit::detail::check_gradients(const std::vector<Parameter>& leaves) {
  autograd::Capture::refuse("steps an optimizer");
  optim::spending_gradients_on_error(leaves, [&] {
    const Tensors witnesses = optim::witnesses_of(leaves);
    Tensors wanted = witnesses;
    for (const Parameter& leaf : leaves) {
      if (leaf.grad().defined()) wanted.push_back(leaf.grad());
    }
    eval(wanted);
    for (const Tensor& witness : witnesses) raise_if_failed(*ops::node_of(witness));
  });
}
