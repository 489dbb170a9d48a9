#include <algorithm>
#include <set>

#include "autograd/cell.hpp"
#include "frit/autocast.hpp"
#include "frit/autograd.hpp"
#include "frit/ops.hpp"
#include "frit/optim.hpp"
#include "ops/formula_op.hpp"
#include "ops/runtime.hpp"
#include "optim/state.hpp"
#include "plan/evaluate.hpp"

namespace frit::optim {
namespace {

using detail::CellAccess;
using ops::node_of;

// The new values of one step. They replace the old ones all at once, or not at all.
class Transaction {
 public:
  explicit Transaction(Tensor skip) : skip_(std::move(skip)) {}

  // Whether the step has to be skipped on `device`, as asked or because of a bad index.
  const Tensor& skipped(Device device) {
    const auto found = std::ranges::find(skipped_, device, &Tensor::device);
    if (found != skipped_.end()) return *found;
    return skipped_.emplace_back(skip_.defined() ? ops::fault_flag(device) | skip_.to(device)
                                                 : ops::fault_flag(device));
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
  // gradient, and store results that the rest reads back.
  static Tensor once_counted(const Count& count, const Tensor& gradient) {
    static const ops::FormulaOp gated("step", kernel::Accepts::Any, "step, gradient", "where(step == 0, 0, gradient)");
    return gated(count.current, gradient);
  }

  static Tensor unless_skipped(const Count& count, const Tensor& before, const Tensor& after) {
    static const ops::FormulaOp chosen("step", kernel::Accepts::Any, "step, before, after",
                                       "where(step == 0, before, after)");
    if (node_of(after, "step")->shape != before.shape()) {
      fail<ShapeError>("step: an update turned shape ", before.shape(), " into ", after.shape());
    }
    return chosen(count.current, before, after).to(before.dtype());
  }

  void add(const Parameter& cell, Tensor value, StateDict& place, StateDict state) {
    cells_.push_back({cell, std::move(value)});
    states_.emplace_back(&place, std::move(state));
  }

  void commit() {
    skipped_.clear();
    steps_.clear();
    std::vector<graph::NodeRef> kept;  // Another thread may assign the cells as soon as they have been swapped.
    const std::vector<graph::Node*> targets = nodes();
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
    for (std::size_t i = 0; i < cells_.size(); ++i) {
      found.push_back(node_of(cells_[i].value).get());
      for (const auto& [name, tensor] : states_[i].second) found.push_back(node_of(tensor).get());
    }
    return found;
  }

  void exchange() {
    autograd::exchange_cells(cells_);
    for (auto& [place, state] : states_) std::swap(*place, state);
  }

  // Each device has a plan of its own, and one that has run cannot be undone.
  void forget(const std::vector<Device>& devices) {
    for (std::size_t i = cells_.size(); i-- > 0;) {
      if (std::ranges::count(devices, cells_[i].value.device()) == 0) continue;
      cells_.erase(cells_.begin() + static_cast<std::ptrdiff_t>(i));
      states_.erase(states_.begin() + static_cast<std::ptrdiff_t>(i));
    }
  }

  Tensor skip_;
  std::vector<Tensor> skipped_;
  std::map<std::pair<const graph::Node*, const graph::Node*>, Count> steps_;
  std::vector<autograd::CellWrite> cells_;
  std::vector<std::pair<StateDict*, StateDict>> states_;
};

}  // namespace

Tensor& Optimizer::Update::state(const std::string& name) {
  Tensor& tensor = states[name];
  if (!tensor.defined()) tensor = zeros_like(value);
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
    for (const Parameter& parameter : earlier.params) seen.insert(CellAccess::cell(parameter).get());
  }
  for (const Parameter& parameter : group.params) {
    if (!parameter.defined()) fail<ValueError>("optimizer: a parameter is undefined");
    if (!seen.insert(CellAccess::cell(parameter).get()).second)
      fail<ValueError>("optimizer: a parameter of shape ", parameter.shape(), " is listed twice");
  }
  for (const auto& [name, value] : group.options) {
    if (!defaults_.contains(name) && name != initial_rate)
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
  const auto found = states_.find(CellAccess::cell(parameter));
  return found == states_.end() ? StateDict() : found->second;
}

void Optimizer::zero_grad() {
  for (const ParamGroup& group : groups_) {
    for (const Parameter& parameter : group.params) parameter.set_grad({});
  }
}

void Optimizer::step_unless(const Tensor& skip) {
  if (skip.defined() && (skip.ndim() != 0 || skip.dtype() != bool_))
    fail<ValueError>("step_unless: needs a zero-rank bool tensor, not ", skip.dtype(), " ", skip.shape());
  const NoGrad guard;
  const Autocast off(std::nullopt);
  Transaction transaction(skip);
  for (const ParamGroup& group : groups_) {
    for (const Parameter& parameter : group.params) {
      const Tensor value = parameter.value();
      Update change{.value = value.detach(), .grad = value.grad()};
      if (!change.grad.defined()) continue;
      StateDict& place = states_[CellAccess::cell(parameter)];
      change.states = place;
      const Transaction::Count count = transaction.next_step(change.states["step"], value.device());
      change.step = count.current;
      change.grad = Transaction::once_counted(count, change.grad);
      change.states.erase("step");
      for (auto& [name, tensor] : change.states) tensor = tensor.to(value.device());  // The module may have moved.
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
