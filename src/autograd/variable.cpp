#include "autograd/variable.hpp"

#include "autograd/rerun.hpp"
#include "autograd/tape.hpp"
#include "ops/recording/tracer.hpp"
#include "ops/array/creation.hpp"

namespace frit::autograd {
namespace {

using detail::TensorAccess;

BriefMutex all_cells;

// A cell's value, taken under the lock and put together outside it.
struct Snapshot {
  explicit Snapshot(Cell& cell) : value(cell.current()) {
    if (value.defined() || !cell.backing) return;
    backing = cell.backing;
    base = std::make_unique<Snapshot>(*backing->base->cell);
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

// A cell whose base nobody else can see takes over its own elements, and lets the rest go.
void drop_backing_if_alone(Cell& cell) {
  std::unique_lock lock(all_cells);
  if (!cell.backing || cell.backing->base.use_count() > 1 || cell.backing->base->cell.use_count() > 1) return;
  const std::shared_ptr<const Backing> backing = cell.backing;
  const std::uint64_t version = backing->base->version;
  const Cell& base = *backing->base->cell;
  // A checkpointed function must find the node that it first read.
  if (Rerun::current() != nullptr || ops::tracer::is_present() || (base.defined() && ops::node_of(base)->base().is_watched))
    return;
  Snapshot snapshot(cell);
  lock.unlock();
  const Tensor own = ops::compact(std::move(snapshot).assembled().detach());
  lock.lock();
  if (cell.backing != backing || backing->base->version != version) return;
  TensorAccess::set_node(cell, ops::node_of(own));
  cell.backing.reset();
}

// The cell that a write to `cell` goes to, and the window on it. Both are null if that is the cell itself.
std::pair<CellRef, std::shared_ptr<const Backing>> base_of(Cell& cell) {
  if (const std::scoped_lock lock(all_cells); !cell.backing) return {};
  drop_backing_if_alone(cell);
  const std::scoped_lock lock(all_cells);
  if (!cell.backing || cell.current().defined()) return {};
  return {cell.backing->base->cell, cell.backing};
}

Cell& cell_of(const Parameter& parameter) { return static_cast<Cell&>(*detail::CellAccess::cell(parameter)); }

// Only a cell that is viewed can be written twice in one go, so the others need no search.
template <class Writes>
auto find_write(Writes& writes, const Parameter& cell) {
  const std::scoped_lock lock(all_cells);
  if (cell_of(cell).views.expired()) return writes.end();
  return std::ranges::find_if(writes, [&](const CellWrite& write) { return write.cell.is(cell); });
}

}  // namespace

BriefMutex& cells_mutex() { return all_cells; }

Tensor& Cell::current() {
  Rerun* const rerun = Rerun::current();
  return rerun != nullptr ? rerun->value_of(*this) : *this;
}

Tensor& Cell::to_write() {
  if (Rerun* const rerun = Rerun::current()) return rerun->value_of(*this);
  if (defined()) note_write(*this, *ops::node_of(*this));
  if (const auto viewed = views.lock()) {
    viewed->nodes.clear();
    ++viewed->version;
  }
  is_rebound = false;
  return *this;
}

Tensor Cell::get() {
  std::unique_lock lock(all_cells);
  if (!backing) return current();
  lock.unlock();
  drop_backing_if_alone(*this);
  lock.lock();
  Snapshot snapshot(*this);
  lock.unlock();
  return std::move(snapshot).assembled();
}

void Cell::update(const graph::NodeRef& node) {
  if (const auto [base, place] = base_of(*this); base)
    return base->update(ops::node_of(place->window.written(base->get().detach(), ops::wrap(node))));
  graph::NodeRef before;
  {
    const std::scoped_lock lock(all_cells);
    Tensor& value = to_write();
    before = ops::node_of(value);
    TensorAccess::set_node(value, node);
  }
  note_pending_write(shared_from_this(), std::move(before), *node);
}

void Cell::swap(Tensor& other) {
  if (const auto [base, place] = base_of(*this); base) {
    Tensor before = get();
    Tensor whole = place->window.written(base->get().detach(), other.detach());
    TensorAccess::set_tape(whole, tape_of(base->get()));
    base->swap(whole);
    std::swap(other, before);
    const std::scoped_lock lock(all_cells);
    return TensorAccess::set_tape(current(), tape_of(before));
  }
  const std::scoped_lock lock(all_cells);
  std::swap(to_write(), other);
}

void Cell::set_trainable(bool on, Tensor value) {
  if (on == value.requires_grad()) return;
  const TapeRef known = leaf();
  value.set_requires_grad(on);
  const bool fits = known && known->shape == value.shape();
  if (on && fits) TensorAccess::set_tape(value, known);
  if (fits) {
    const std::scoped_lock lock(known->mutex);
    known->is_frozen = !on;
  }
  const std::scoped_lock lock(all_cells);
  if (Rerun::current() == nullptr) note_write(*this, *ops::node_of(value));
  TensorAccess::set_tape(current(), tape_of(value));
  frozen_leaf = on ? TapeRef() : known;
}

TapeRef Cell::leaf() {
  const std::scoped_lock lock(all_cells);
  return current().requires_grad() ? tape_of(current()) : frozen_leaf;
}

CellRef Cell::leave_views_behind() {
  std::shared_ptr<ViewedCell> viewed;
  const Tensor value = get();
  const std::scoped_lock lock(all_cells);
  CellRef left = std::make_shared<Cell>(detach());
  left->backing = std::exchange(backing, {});
  if (left->backing) TensorAccess::set_node(*this, ops::node_of(value));
  viewed = std::exchange(views, {}).lock();
  left->views = viewed;
  if (viewed) viewed->cell = left;
  return left;
}

void Cell::back_with(Backing other) {
  auto shared = std::make_shared<const Backing>(std::move(other));
  const Tensor before = get();  // It is destroyed after the lock is gone.
  const std::scoped_lock lock(all_cells);
  if (Rerun::current() == nullptr) to_write();
  TensorAccess::set_node(*this, {});
  backing.swap(shared);
}

bool Cell::depends_on(const Cell& other) const {
  const std::scoped_lock lock(all_cells);
  const Cell* cell = this;
  while (cell != &other && cell->backing) cell = cell->backing->base->cell.get();
  return cell == &other;
}

graph::NodeRef Cell::present() { return ops::node_of(get()); }

void Cell::restore(const graph::NodeRef& earlier) {
  if (is_rebound || backing) leave_views_behind();  // They are of the tensor that was assigned, which has not been written.
  const Tensor impossible = get();
  if (earlier->shape != impossible.shape() || earlier->dtype != impossible.dtype()) return;
  const std::scoped_lock lock(all_cells);
  TensorAccess::set_node(to_write(), earlier);
}

void stage_write(std::vector<CellWrite>& writes, const Parameter& cell, Tensor value) {
  if (const auto [base, place] = base_of(cell_of(cell)); base) {
    const Parameter target = detail::CellAccess::parameter(base);
    return stage_write(writes, target, place->window.written(staged_value(writes, target), value.detach()));
  }
  if (const auto found = find_write(writes, cell); found != writes.end()) {
    found->value = std::move(value);
  } else {
    writes.push_back({cell, std::move(value)});
  }
}

Tensor staged_value(const std::vector<CellWrite>& writes, const Parameter& cell) {
  if (const auto [base, place] = base_of(cell_of(cell)); base)
    return place->window.read(staged_value(writes, detail::CellAccess::parameter(base)));
  const auto found = find_write(writes, cell);
  return (found != writes.end() ? found->value : cell.value()).detach();
}

std::vector<Tensor> read_cells(const std::vector<Parameter>& cells) {
  if (!std::ranges::all_of(cells, &Parameter::defined)) fail<ValueError>("the parameter is undefined");
  std::vector<Snapshot> snapshots;
  snapshots.reserve(cells.size());
  {
    const std::scoped_lock lock(all_cells);
    for (const Parameter& cell : cells) snapshots.emplace_back(cell_of(cell));
  }
  std::vector<Tensor> values;
  values.reserve(cells.size());
  for (Snapshot& snapshot : snapshots) values.push_back(std::move(snapshot).assembled());
  return values;
}

void note_pending_write(const CellRef& cell, graph::NodeRef before, graph::Node& after) {
  if (after.base().is(graph::State::Ready) || before->device != after.device || Rerun::current() != nullptr ||
      ops::tracer::is_present())
    return;
  graph::PendingList::current().add_write({cell, std::move(before)});
}

}  // namespace frit::autograd
