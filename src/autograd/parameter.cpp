#include <algorithm>
#include <cstring>
#include <mutex>
#include <set>

#include "autograd/variable.hpp"
#include "autograd/placement.hpp"
#include "autograd/tape.hpp"
#include "core/control_characters.hpp"
#include "core/instances.hpp"
#include "ops/array/creation.hpp"
#include "ops/recording/tracer.hpp"

namespace frit {
namespace {

using autograd::Cell;
using detail::CellAccess;
using detail::TensorAccess;

Tensor converted(const Tensor& value, DType dtype, Device device) {
  const Tensor plain = value.detach();
  return supports(plain.device(), dtype) ? plain.to(dtype).to(device) : plain.to(device).to(dtype);
}

Cell& cell_of(const Parameter& parameter) {
  if (!parameter.defined()) fail<ValueError>("the parameter is undefined");
  return static_cast<Cell&>(*CellAccess::cell(parameter));
}

void replace(const Parameter& parameter, const Tensor& value) {
  std::vector<autograd::CellWrite> writes;
  autograd::stage_write(writes, parameter, value);
  autograd::exchange_cells(writes);
}

void move(const Parameter& parameter, DType dtype, Device device) {
  const Tensor value = parameter.value();
  if (dtype == value.dtype() && device == value.device()) return;
  if (value.requires_grad() && !is_inexact(dtype))
    fail<DTypeError>("to: a parameter that requires a gradient cannot be ", dtype);
  const autograd::TapeRef leaf = cell_of(parameter).leaf();
  Tensor with_leaf = value;
  TensorAccess::set_tape(with_leaf, leaf);
  Tensor gradient = with_leaf.grad();
  if (gradient.defined()) gradient = converted(gradient, dtype, device);
  const Tensor moved = converted(value, dtype, device);
  cell_of(parameter).leave_views_behind();
  replace(parameter, moved);
  if (!leaf) return;
  autograd::CellRef new_gradient = gradient.defined() ? std::make_shared<Cell>(gradient) : nullptr;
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
  cell_of(parameter).update(ops::node_of(value));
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

void autograd::update_cells(std::vector<CellWrite>& writes) {
  exchange_cells(writes);
  for (const CellWrite& write : writes) {
    Cell& cell = cell_of(write.cell);
    note_pending_write(cell.shared_from_this(), ops::node_of(write.value), *cell.present());
  }
}

void autograd::exchange_cells(std::vector<CellWrite>& writes) {
  check_state_may_change();
  const std::scoped_lock lock(cells_mutex());
  for (CellWrite& write : writes) {
    Tensor& cell = cell_of(write.cell).to_write();
    Tensor old = cell.detach();
    TensorAccess::set_node(cell, ops::node_of(write.value));
    write.value = std::move(old);
  }
}

std::shared_ptr<const autograd::Placement> autograd::placement_of(const Parameter& cell) {
  const std::scoped_lock lock(cells_mutex());
  return cell_of(cell).placement;
}

void autograd::place(const Parameter& cell, Placement placement, const Tensor& value) {
  Tensor leaf = value.detach();
  leaf.set_requires_grad(cell.requires_grad());
  if (value.shape() == cell.shape()) TensorAccess::set_tape(leaf, tape_of(cell.value()));  // With its hooks.
  leaf.set_grad({});
  if (value.shape() != cell.shape()) cell_of(cell).leave_views_behind();
  swap_value(cell, leaf);
  auto shared = std::make_shared<const Placement>(std::move(placement));
  const std::scoped_lock lock(cells_mutex());
  cell_of(cell).placement.swap(shared);
}

void autograd::swap_value(const Parameter& cell, Tensor& value) { cell_of(cell).swap(value); }

Parameter::Parameter(const Tensor& value, bool requires_grad)
    : cell_(std::make_shared<Cell>(ops::compact(ops::wrap(ops::node_of(value, "Parameter"))))), is_tracked_(true) {
  cell_->set_requires_grad(requires_grad);
  Instances<Parameter>::add(this);
}

Parameter::Parameter() noexcept : is_tracked_(true) { Instances<Parameter>::add(this); }

Parameter::Parameter(Parameter&& other) noexcept : cell_(std::move(other.cell_)), is_tracked_(other.is_tracked_) {
  if (is_tracked_) Instances<Parameter>::add(this);
}

Parameter::~Parameter() {
  if (is_tracked_) Instances<Parameter>::remove(this);
}

Tensor Parameter::value() const { return cell_ ? cell_of(*this).get() : Tensor(); }

void Parameter::set_requires_grad(bool on) const { cell_of(*this).set_trainable(on, value()); }

void Parameter::set_grad(const Tensor& gradient) const {
  if (gradient.defined()) return value().set_grad(gradient);
  if (const autograd::TapeRef leaf = cell_ ? cell_of(*this).leaf() : autograd::TapeRef()) set_gradient(*leaf, {});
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

StateDict state_dict(const NamedParameters& cells) {
  std::vector<Parameter> unnamed;
  for (const auto& [name, cell] : cells) unnamed.push_back(cell);
  const std::vector<Tensor> values = autograd::read_cells(unnamed);
  StateDict state;
  for (std::size_t i = 0; i < cells.size(); ++i) state[cells[i].first] = values[i].detach();
  return state;
}

UnmatchedKeys load_state_dict(const NamedParameters& cells, const StateDict& state, const LoadOptions& options) {
  UnmatchedKeys keys;
  std::string problems;
  std::set<std::string_view> known;
  // A tied parameter needs only one of its names, since PyTorch's savers drop the others.
  std::map<const Tensor*, const StateDict::value_type*> sources;
  for (const auto& [name, cell] : cells) {
    if (const auto found = state.find(name); found != state.end()) sources.try_emplace(&cell_of(cell), &*found);
  }
  for (const auto& [name, cell] : cells) {
    known.insert(name);
    const auto found = state.find(name);
    const auto source = sources.find(&cell_of(cell));
    if (source == sources.end()) {
      keys.missing.push_back(name);
      if (options.strict) problems += text("\n  missing: ", name);
    } else if (found == state.end()) {
      continue;
    } else if (!found->second.defined()) {
      problems += text("\n  ", name, " is undefined");
    } else if (found->second.shape() != cell.shape()) {
      problems += text("\n  ", name, " has shape ", found->second.shape(), ", not ", cell.shape());
    } else if (is_complex(found->second.dtype()) && !is_complex(cell.dtype())) {
      problems += text("\n  ", name, " is ", found->second.dtype(), ", not ", cell.dtype());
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
  std::vector<autograd::CellWrite> writes;
  for (const auto& [name, cell] : cells) {
    const auto source = sources.find(&cell_of(cell));
    if (source != sources.end() && source->second->first == name)
      autograd::stage_write(writes, cell, autograd::own_value(source->second->second, cell.dtype(), cell.device()));
  }
  autograd::exchange_cells(writes);
  return keys;
}

}  // namespace frit
