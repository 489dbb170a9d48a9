#include <algorithm>
#include <cstring>
#include <mutex>
#include <set>

#include "autograd/cell.hpp"
#include "autograd/placement.hpp"
#include "autograd/tape.hpp"
#include "core/brief_mutex.hpp"
#include "core/control_characters.hpp"
#include "ops/creation.hpp"
#include "ops/tracer.hpp"

namespace frit {
namespace {

using detail::CellAccess;
using detail::TensorAccess;

// One lock for all cells, so that a snapshot is consistent. It is held only to copy or swap handles.
BriefMutex cells_mutex;

struct Cell : Tensor {
  explicit Cell(Tensor value) : Tensor(std::move(value)) {}

  std::shared_ptr<const autograd::Placement> placement;
};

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

std::vector<Tensor> autograd::read_cells(const std::vector<Parameter>& cells) {
  std::vector<Tensor> values;
  values.reserve(cells.size());
  const std::scoped_lock lock(cells_mutex);
  for (const Parameter& cell : cells) values.push_back(cell_of(cell));
  return values;
}

void autograd::exchange_cells(std::vector<CellWrite>& writes) {
  if (ops::has_tracer())
    fail<ValueError>("export: the model writes to a parameter or a buffer; make that state an input and an output");
  const std::scoped_lock lock(cells_mutex);
  for (CellWrite& write : writes) {
    Tensor& cell = cell_of(write.cell);
    Tensor old = cell.detach();
    TensorAccess::set_node(cell, ops::node_of(write.value));
    write.value = std::move(old);
  }
}

std::shared_ptr<const autograd::Placement> autograd::placement_of(const Parameter& cell) {
  const std::scoped_lock lock(cells_mutex);
  return static_cast<Cell&>(cell_of(cell)).placement;
}

void autograd::place(const Parameter& cell, Placement placement, const Tensor& value) {
  Tensor leaf = value.detach();
  leaf.set_requires_grad(cell.requires_grad());
  if (value.shape() == cell.shape()) TensorAccess::set_tape(leaf, tape_of(cell.value()));  // With its hooks.
  leaf.set_grad({});
  swap_value(cell, leaf);
  auto shared = std::make_shared<const Placement>(std::move(placement));
  const std::scoped_lock lock(cells_mutex);
  static_cast<Cell&>(cell_of(cell)).placement.swap(shared);
}

void autograd::swap_value(const Parameter& cell, Tensor& value) {
  const std::scoped_lock lock(cells_mutex);
  std::swap(cell_of(cell), value);
}

Parameter::Parameter(const Tensor& value, bool requires_grad)
    : cell_(std::make_shared<Cell>(ops::wrap(ops::node_of(value, "Parameter")))) {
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
      writes.push_back({cell, autograd::own_value(source->second->second, cell.dtype(), cell.device())});
  }
  autograd::exchange_cells(writes);
  return keys;
}

}  // namespace frit
