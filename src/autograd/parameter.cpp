#include <algorithm>
#include <cstring>
#include <mutex>
#include <set>

#include "autograd/placement.hpp"
#include "autograd/tape.hpp"
#include "autograd/variable.hpp"
#include "core/control_characters.hpp"
#include "core/instances.hpp"
#include "ops/array/creation.hpp"
#include "ops/recording/tracer.hpp"

namespace frit {
namespace {

using autograd::Variable;
using detail::TensorAccess;
using detail::VariableAccess;

Tensor converted(const Tensor& value, DType dtype, Device device) {
  const Tensor plain = value.detach();
  return supports(plain.device(), dtype) ? plain.to(dtype).to(device) : plain.to(device).to(dtype);
}

Variable& variable_of(const Parameter& parameter) {
  if (!parameter.defined()) fail<ValueError>("the parameter is undefined");
  return static_cast<Variable&>(*VariableAccess::variable(parameter));
}

void replace(const Parameter& parameter, const Tensor& value) {
  std::vector<autograd::VariableWrite> writes;
  autograd::stage_write(writes, parameter, value);
  autograd::exchange_variables(writes);
}

void move(const Parameter& parameter, DType dtype, Device device) {
  const Tensor value = parameter.value();
  if (dtype == value.dtype() && device == value.device()) return;
  if (value.requires_grad() && !is_inexact(dtype))
    fail<DTypeError>("to: a parameter that requires a gradient cannot be ", dtype);
  const autograd::TapeRef leaf = variable_of(parameter).leaf();
  Tensor with_leaf = value;
  TensorAccess::set_tape(with_leaf, leaf);
  Tensor gradient = with_leaf.grad();
  if (gradient.defined()) gradient = converted(gradient, dtype, device);
  const Tensor moved = converted(value, dtype, device);
  variable_of(parameter).leave_views_behind();
  replace(parameter, moved);
  if (!leaf) return;
  autograd::VariableRef new_gradient = gradient.defined() ? std::make_shared<Variable>(gradient) : nullptr;
  const std::scoped_lock lock(leaf->mutex);
  leaf->dtype = dtype;
  leaf->device = device;
  leaf->grad.swap(new_gradient);
}

template <class Write>
Parameter& modify(Parameter& parameter, Write write) {
  Tensor value = parameter.value();
  write(value);
  autograd::check_state_may_change();
  variable_of(parameter).update(ops::node_of(value));
  return parameter;
}

bool have_same_bits(const Tensor& a, const Tensor& b) {
  if (a.is(b)) return true;
  if (a.shape() != b.shape() || a.dtype() != b.dtype()) return false;
  return a.numel() == 0 || std::memcmp(a.host_data().get(), b.host_data().get(), ops::node_of(a)->bytes()) == 0;
}

}  // namespace

Tensor autograd::own_value(const Tensor& value, DType dtype, Device device) {
  const graph::Node& base = ops::node_of(value)->base();
  if (!base.is(graph::State::Ready) || !base.buffer->is_borrowed() || value.device() != device)
    return converted(value, dtype, device);
  return converted(ops::upload(value.host_data().get(), value.shape(), value.dtype(), device), dtype, device);
}

void autograd::check_state_may_change() {
  if (ops::tracer::is_present())
    fail<ValueError>("export: the model writes to a parameter or a buffer; make that state an input and an output");
}

void autograd::update_variables(std::vector<VariableWrite>& writes) {
  exchange_variables(writes);
  for (const VariableWrite& write : writes) {
    Variable& variable = variable_of(write.variable);
    note_pending_write(variable.shared_from_this(), ops::node_of(write.value), *variable.present());
  }
}

void autograd::exchange_variables(std::vector<VariableWrite>& writes) {
  check_state_may_change();
  const std::scoped_lock lock(variables_mutex());
  for (VariableWrite& write : writes) {
    Tensor& variable = variable_of(write.variable).to_write();
    Tensor old = variable.detach();
    TensorAccess::set_node(variable, ops::node_of(write.value));
    write.value = std::move(old);
  }
}

std::shared_ptr<const autograd::Placement> autograd::placement_of(const Parameter& variable) {
  const std::scoped_lock lock(variables_mutex());
  return variable_of(variable).placement;
}

void autograd::place(const Parameter& variable, Placement placement, const Tensor& value) {
  Tensor leaf = value.detach();
  leaf.set_requires_grad(variable.requires_grad());
  if (value.shape() == variable.shape()) TensorAccess::set_tape(leaf, tape_of(variable.value()));  // With its hooks.
  leaf.set_grad({});
  if (value.shape() != variable.shape()) variable_of(variable).leave_views_behind();
  swap_value(variable, leaf);
  auto shared = std::make_shared<const Placement>(std::move(placement));
  const std::scoped_lock lock(variables_mutex());
  variable_of(variable).placement.swap(shared);
}

void autograd::swap_value(const Parameter& variable, Tensor& value) { variable_of(variable).swap(value); }

Parameter::Parameter(const Tensor& value, bool requires_grad)
    : variable_(std::make_shared<Variable>(ops::compact(ops::wrap(ops::node_of(value, "Parameter"))))),
      is_tracked_(true) {
  variable_->set_requires_grad(requires_grad);
  Instances<Parameter>::add(this);
}

Parameter::Parameter() noexcept : is_tracked_(true) { Instances<Parameter>::add(this); }

Parameter::Parameter(Parameter&& other) noexcept
    : variable_(std::move(other.variable_)), is_tracked_(other.is_tracked_) {
  if (is_tracked_) Instances<Parameter>::add(this);
}

Parameter::~Parameter() {
  if (is_tracked_) Instances<Parameter>::remove(this);
}

Tensor Parameter::value() const { return variable_ ? variable_of(*this).get() : Tensor(); }

void Parameter::set_requires_grad(bool on) const { variable_of(*this).set_trainable(on, value()); }

void Parameter::set_grad(const Tensor& gradient) const {
  if (gradient.defined()) return value().set_grad(gradient);
  if (const autograd::TapeRef leaf = variable_ ? variable_of(*this).leaf() : autograd::TapeRef())
    set_gradient(*leaf, {});
}

void Parameter::assign(const Tensor& replacement) const {
  const Tensor old = value();
  if (replacement.shape() != old.shape())
    fail<ShapeError>("assign: a value of shape ", replacement.shape(), " does not fit ", old.shape());
  replace(*this, converted(replacement, old.dtype(), old.device()));
}

void Parameter::move_to(Device device) const { move(*this, dtype(), device); }
void Parameter::move_to(DType dtype) const { move(*this, dtype, device()); }

Parameter& Parameter::set(const Indices& indices, const Operand& replacement) {
  return modify(*this, [&](Tensor& tensor) { tensor.set(indices, replacement); });
}
Parameter& Parameter::operator+=(const Operand& other) {
  return modify(*this, [&](Tensor& tensor) { tensor += other; });
}
Parameter& Parameter::operator-=(const Operand& other) {
  return modify(*this, [&](Tensor& tensor) { tensor -= other; });
}
Parameter& Parameter::operator*=(const Operand& other) {
  return modify(*this, [&](Tensor& tensor) { tensor *= other; });
}
Parameter& Parameter::operator/=(const Operand& other) {
  return modify(*this, [&](Tensor& tensor) { tensor /= other; });
}

StateDict state_dict(const NamedParameters& variables) {
  std::vector<Parameter> unnamed;
  for (const auto& [name, variable] : variables) unnamed.push_back(variable);
  const std::vector<Tensor> values = autograd::read_variables(unnamed);
  StateDict state;
  for (std::size_t i = 0; i < variables.size(); ++i) state[variables[i].first] = values[i].detach();
  return state;
}

UnmatchedKeys load_state_dict(const NamedParameters& variables, const StateDict& state, const LoadOptions& options) {
  UnmatchedKeys keys;
  std::string problems;
  std::set<std::string_view> known;
  // A tied parameter needs only one of its names, since PyTorch's savers drop the others.
  std::map<const Tensor*, const StateDict::value_type*> sources;
  for (const auto& [name, variable] : variables) {
    if (const auto found = state.find(name); found != state.end()) sources.try_emplace(&variable_of(variable), &*found);
  }
  for (const auto& [name, variable] : variables) {
    known.insert(name);
    const auto found = state.find(name);
    const auto source = sources.find(&variable_of(variable));
    if (source == sources.end()) {
      keys.missing.push_back(name);
      if (options.strict) problems += text("\n  missing: ", name);
    } else if (found == state.end()) {
      continue;
    } else if (!found->second.defined()) {
      problems += text("\n  ", name, " is undefined");
    } else if (found->second.shape() != variable.shape()) {
      problems += text("\n  ", name, " has shape ", found->second.shape(), ", not ", variable.shape());
    } else if (is_complex(found->second.dtype()) && !is_complex(variable.dtype())) {
      problems += text("\n  ", name, " is ", found->second.dtype(), ", not ", variable.dtype());
    } else if (const auto& [first, value] = *source->second; value.defined() && !have_same_bits(value, found->second)) {
      problems += text("\n  ", name, " differs from ", first, ", to which it is tied; leave one of them out");
    }
  }
  for (const auto& [name, value] : state) {
    if (known.contains(name)) continue;
    keys.unexpected.push_back(name);
    if (options.strict) problems += text("\n  unexpected: ", without_controls(name));
  }
  if (!problems.empty()) fail<ValueError>("load_state_dict: the state does not fit the module:", problems);
  std::vector<autograd::VariableWrite> writes;
  for (const auto& [name, variable] : variables) {
    const auto source = sources.find(&variable_of(variable));
    if (source != sources.end() && source->second->first == name)
      autograd::stage_write(writes, variable,
                            autograd::own_value(source->second->second, variable.dtype(), variable.device()));
  }
  autograd::exchange_variables(writes);
  return keys;
}

}  // namespace frit
