#include <algorithm>
#include <mutex>
#include <set>

#include "autograd/cell.hpp"
#include "autograd/tape.hpp"

namespace frit {
namespace {

using detail::CellAccess;
using detail::TensorAccess;

// One lock for all cells, so that a snapshot is consistent. It is held only to copy or swap handles.
std::mutex cells_mutex;

Tensor converted(const Tensor& value, DType dtype, Device device) {
  const Tensor plain = value.detach();
  return kernel::supports(plain.device(), dtype) ? plain.to(dtype).to(device) : plain.to(device).to(dtype);
}

Tensor& cell_of(const Parameter& parameter) {
  if (!parameter.defined()) fail<ValueError>("the parameter is undefined");
  return *CellAccess::cell(parameter);
}

void replace(const Parameter& parameter, const Tensor& value) {
  std::vector<autograd::CellWrite> writes{{parameter, value}};
  autograd::exchange_cells(writes);
}

void move(const Parameter& parameter, DType dtype, Device device) {
  const Tensor value = parameter.value();
  Tensor gradient = value.grad();
  if (value.requires_grad() && !is_inexact(dtype))
    fail<DTypeError>("to: a parameter that requires a gradient cannot be ", dtype);
  if (gradient.defined()) gradient = converted(gradient, dtype, device);
  replace(parameter, converted(value, dtype, device));
  if (const autograd::TapeRef& leaf = autograd::tape_of(value)) {
    const std::scoped_lock lock(leaf->mutex);
    leaf->dtype = dtype;
    leaf->device = device;
    std::swap(leaf->grad, gradient);
  }
}

template <class Write>
Parameter& modify(Parameter& parameter, Write write) {
  Tensor value = parameter.value();
  write(value);
  replace(parameter, value);
  return parameter;
}

}  // namespace

std::vector<Tensor> autograd::read_cells(const std::vector<Parameter>& cells) {
  std::vector<Tensor> values;
  values.reserve(cells.size());
  const std::scoped_lock lock(cells_mutex);
  for (const Parameter& cell : cells) values.push_back(cell_of(cell));
  return values;
}

void autograd::exchange_cells(std::vector<CellWrite>& writes) {
  const std::scoped_lock lock(cells_mutex);
  for (CellWrite& write : writes) {
    Tensor& cell = cell_of(write.cell);
    Tensor old = cell.detach();
    TensorAccess::set_node(cell, ops::node_of(write.value));
    write.value = std::move(old);
  }
}

Parameter::Parameter(const Tensor& value, bool requires_grad)
    : cell_(std::make_shared<Tensor>(ops::wrap(ops::node_of(value, "Parameter")))) {
  cell_->set_requires_grad(requires_grad);
}

Tensor Parameter::value() const {
  if (!cell_) return {};
  const std::scoped_lock lock(cells_mutex);
  return *cell_;
}

void Parameter::set_requires_grad(bool on) const {
  const Tensor before = value();  // Keeps the old gradient alive until the lock is gone.
  const std::scoped_lock lock(cells_mutex);
  cell_of(*this).set_requires_grad(on);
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
  for (const auto& [name, cell] : cells) {
    known.insert(name);
    const auto found = state.find(name);
    if (found == state.end()) {
      keys.missing.push_back(name);
      if (options.strict) problems += text("\n  missing: ", name);
    } else if (found->second.shape() != cell.shape()) {
      problems += text("\n  ", name, " has shape ", found->second.shape(), ", not ", cell.shape());
    }
  }
  for (const auto& [name, value] : state) {
    if (known.contains(name)) continue;
    keys.unexpected.push_back(name);
    if (options.strict) problems += text("\n  unexpected: ", name);
  }
  if (!problems.empty()) fail<ValueError>("load_state_dict: the state does not fit the module:", problems);
  std::vector<autograd::CellWrite> writes;
  for (const auto& [name, cell] : cells) {
    if (state.contains(name)) writes.push_back({cell, converted(state.at(name), cell.dtype(), cell.device())});
  }
  autograd::exchange_cells(writes);
  return keys;
}

}  // namespace frit
