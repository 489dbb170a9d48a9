#include "autograd/variable.hpp"

#include "autograd/capture.hpp"
#include "autograd/rerun.hpp"
#include "autograd/tape.hpp"
#include "ops/array/creation.hpp"
#include "ops/recording/tracer.hpp"

namespace frit::autograd {
namespace {

using detail::TensorAccess;

BriefMutex all_variables;

// A variable's value, taken under the lock and put together outside it.
struct Snapshot {
  explicit Snapshot(Variable& variable) : value(variable.current()) {
    if (value.defined() || !variable.backing) return;
    backing = variable.backing;
    base = std::make_unique<Snapshot>(*backing->base->variable);
  }

  Tensor assembled() && {
    if (!base) return std::move(value);
    const Tensor whole = std::move(*base).assembled().detach();
    ops::untraced([&] { TensorAccess::set_node(value, ops::node_of(backing->window.read(whole))); });
    return std::move(value);
  }

  Tensor value;
  std::shared_ptr<const Backing> backing;
  std::unique_ptr<Snapshot> base;
};

// A variable whose base nobody else can see takes over its own elements, and lets the rest go.
void drop_backing_if_alone(Variable& variable) {
  std::unique_lock lock(all_variables);
  if (!variable.backing || variable.backing->base.use_count() > 1 || variable.backing->base->variable.use_count() > 1)
    return;
  const std::shared_ptr<const Backing> backing = variable.backing;
  const std::uint64_t version = backing->base->version;
  const Variable& base = *backing->base->variable;
  // A checkpointed function must find the node that it first read.
  if (Rerun::current() != nullptr || ops::tracer::is_present() ||
      (base.defined() && ops::node_of(base)->base().is_watched))
    return;
  Snapshot snapshot(variable);
  lock.unlock();
  const Tensor own = ops::compact(std::move(snapshot).assembled().detach());
  lock.lock();
  if (variable.backing != backing || backing->base->version != version) return;
  TensorAccess::set_node(variable, ops::node_of(own));
  variable.backing.reset();
}

// The variable that a write to `variable` goes to, and the window on it. Both are null if that is the variable itself.
std::pair<VariableRef, std::shared_ptr<const Backing>> base_of(Variable& variable) {
  if (const std::scoped_lock lock(all_variables); !variable.backing) return {};
  drop_backing_if_alone(variable);
  const std::scoped_lock lock(all_variables);
  if (!variable.backing || variable.current().defined()) return {};
  return {variable.backing->base->variable, variable.backing};
}

// A replay can give a variable a new value, and change nothing else about it.
void refuse_if_captured(const Variable& variable, std::string_view what) {
  if (Capture::is_outside(variable)) Capture::refuse(what);
}

Variable& variable_of(const Parameter& parameter) {
  return static_cast<Variable&>(*detail::VariableAccess::variable(parameter));
}

// Only a variable that is viewed can be written twice in one go, so the others need no search.
template <class Writes>
auto find_write(Writes& writes, const Parameter& variable) {
  const std::scoped_lock lock(all_variables);
  if (variable_of(variable).views.expired()) return writes.end();
  return std::ranges::find_if(writes, [&](const VariableWrite& write) { return write.variable.is(variable); });
}

}  // namespace

BriefMutex& variables_mutex() { return all_variables; }

Tensor& Variable::current() {
  Rerun* const rerun = Rerun::current();
  return rerun != nullptr ? rerun->value_of(*this) : *this;
}

Tensor& Variable::to_write() {
  if (Rerun* const rerun = Rerun::current()) return rerun->value_of(*this);
  if (defined()) note_write(*this, *ops::node_of(*this));
  if (const auto viewed = views.lock()) {
    viewed->nodes.clear();
    ++viewed->version;
  }
  is_rebound = false;
  return *this;
}

Tensor Variable::get() {
  std::unique_lock lock(all_variables);
  if (!backing) return current();
  lock.unlock();
  drop_backing_if_alone(*this);
  lock.lock();
  Snapshot snapshot(*this);
  lock.unlock();
  return std::move(snapshot).assembled();
}

void Variable::update(const graph::NodeRef& node) {
  if (const auto [base, place] = base_of(*this); base)
    return base->update(ops::node_of(place->window.written(base->get().detach(), ops::wrap(node))));
  graph::NodeRef before;
  {
    const std::scoped_lock lock(all_variables);
    Tensor& value = to_write();
    before = ops::node_of(value);
    TensorAccess::set_node(value, node);
  }
  note_pending_write(shared_from_this(), std::move(before), *node);
}

void Variable::swap(Tensor& other) {
  if (const auto [base, place] = base_of(*this); base) {
    Tensor before = get();
    Tensor whole = place->window.written(base->get().detach(), other.detach());
    TensorAccess::set_tape(whole, tape_of(base->get()));
    base->swap(whole);
    std::swap(other, before);
    const std::scoped_lock lock(all_variables);
    return TensorAccess::set_tape(current(), tape_of(before));
  }
  const std::scoped_lock lock(all_variables);
  std::swap(to_write(), other);
}

void Variable::set_trainable(bool on, Tensor value) {
  if (on == value.requires_grad()) return;
  refuse_if_captured(*this, "sets requires_grad of a tensor that it did not make");
  const TapeRef known = leaf();
  value.set_requires_grad(on);
  const bool fits = known && known->shape == value.shape();
  if (on && fits) TensorAccess::set_tape(value, known);
  if (fits) {
    const std::scoped_lock lock(known->mutex);
    known->is_frozen = !on;
  }
  const std::scoped_lock lock(all_variables);
  if (Rerun::current() == nullptr) note_write(*this, *ops::node_of(value));
  TensorAccess::set_tape(current(), tape_of(value));
  frozen_leaf = on ? TapeRef() : known;
}

TapeRef Variable::leaf() {
  const std::scoped_lock lock(all_variables);
  return current().requires_grad() ? tape_of(current()) : frozen_leaf;
}

VariableRef Variable::leave_views_behind() {
  refuse_if_captured(*this, "moves, converts or rebinds a parameter or a buffer");
  std::shared_ptr<ViewedVariable> viewed;
  const Tensor value = get();
  const std::scoped_lock lock(all_variables);
  VariableRef left = std::make_shared<Variable>(detach());
  left->backing = std::exchange(backing, {});
  if (left->backing) TensorAccess::set_node(*this, ops::node_of(value));
  viewed = std::exchange(views, {}).lock();
  left->views = viewed;
  if (viewed) viewed->variable = left;
  return left;
}

void Variable::back_with(Backing other) {
  refuse_if_captured(*this, "rebinds a tensor that it did not make");
  auto shared = std::make_shared<const Backing>(std::move(other));
  const Tensor before = get();  // It is destroyed after the lock is gone.
  const std::scoped_lock lock(all_variables);
  if (Rerun::current() == nullptr) to_write();
  TensorAccess::set_node(*this, {});
  backing.swap(shared);
}

bool Variable::depends_on(const Variable& other) const {
  const std::scoped_lock lock(all_variables);
  const Variable* variable = this;
  while (variable != &other && variable->backing) variable = variable->backing->base->variable.get();
  return variable == &other;
}

graph::NodeRef Variable::present() { return ops::node_of(get()); }

void Variable::restore(const graph::NodeRef& earlier) {
  if (is_rebound || backing)
    leave_views_behind();  // They are of the tensor that was assigned, which has not been written.
  const Tensor impossible = get();
  if (earlier->shape != impossible.shape() || earlier->dtype != impossible.dtype()) return;
  const std::scoped_lock lock(all_variables);
  TensorAccess::set_node(to_write(), earlier);
}

void stage_write(std::vector<VariableWrite>& writes, const Parameter& variable, Tensor value) {
  if (const auto [base, place] = base_of(variable_of(variable)); base) {
    const Parameter target = detail::VariableAccess::parameter(base);
    return stage_write(writes, target, place->window.written(staged_value(writes, target), value.detach()));
  }
  if (const auto found = find_write(writes, variable); found != writes.end()) {
    found->value = std::move(value);
  } else {
    writes.push_back({variable, std::move(value)});
  }
}

Tensor staged_value(const std::vector<VariableWrite>& writes, const Parameter& variable) {
  if (const auto [base, place] = base_of(variable_of(variable)); base)
    return place->window.read(staged_value(writes, detail::VariableAccess::parameter(base)));
  const auto found = find_write(writes, variable);
  return (found != writes.end() ? found->value : variable.value()).detach();
}

std::vector<Tensor> read_variables(const std::vector<Parameter>& variables) {
  if (!std::ranges::all_of(variables, &Parameter::defined)) fail<ValueError>("the parameter is undefined");
  std::vector<Snapshot> snapshots;
  snapshots.reserve(variables.size());
  {
    const std::scoped_lock lock(all_variables);
    for (const Parameter& variable : variables) snapshots.emplace_back(variable_of(variable));
  }
  std::vector<Tensor> values;
  values.reserve(variables.size());
  for (Snapshot& snapshot : snapshots) values.push_back(std::move(snapshot).assembled());
  return values;
}

void note_pending_write(const VariableRef& variable, graph::NodeRef before, graph::Node& after) {
  if (after.base().is(graph::State::Ready) || before->device != after.device || Rerun::current() != nullptr ||
      ops::tracer::is_present())
    return;
  graph::PendingList::current().add_write({variable, std::move(before)});
}

}  // namespace frit::autograd
