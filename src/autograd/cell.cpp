#include "autograd/cell.hpp"

#include "autograd/rerun.hpp"
#include "autograd/tape.hpp"
#include "ops/tracer.hpp"

namespace frit::autograd {
namespace {

using detail::TensorAccess;

BriefMutex all_cells;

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
  const std::scoped_lock lock(all_cells);
  return current();
}

void Cell::update(const graph::NodeRef& node) {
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
  const std::scoped_lock lock(all_cells);
  CellRef left = std::make_shared<Cell>(detach());
  viewed = std::exchange(views, {}).lock();
  left->views = viewed;
  if (viewed) viewed->cell = left;
  return left;
}

graph::NodeRef Cell::present() { return ops::node_of(get()); }

void Cell::restore(const graph::NodeRef& earlier) {
  if (is_rebound) leave_views_behind();  // They are of the tensor that was assigned, which has not been written.
  const Tensor impossible = get();
  if (earlier->shape != impossible.shape() || earlier->dtype != impossible.dtype()) return;
  const std::scoped_lock lock(all_cells);
  TensorAccess::set_node(to_write(), earlier);
}

void note_pending_write(const CellRef& cell, graph::NodeRef before, graph::Node& after) {
  if (after.base().is(graph::State::Ready) || before->device != after.device || Rerun::current() != nullptr ||
      ops::has_tracer())
    return;
  graph::PendingList::current().add_write({cell, std::move(before)});
}

}  // namespace frit::autograd
