#pragma once

#include <list>
#include <memory>
#include <vector>

#include "autograd/window.hpp"
#include "core/brief_mutex.hpp"
#include "frit/parameter.hpp"
#include "graph/pending.hpp"

namespace frit::autograd {

struct Placement;
struct ViewedCell;

// One lock for all cells, so that a snapshot is consistent. It is held only to copy or swap handles.
BriefMutex& cells_mutex();

// Where a cell's elements lie if they belong to another cell, as after `p.data = flat[a:b]` in Python.
struct Backing {
  std::shared_ptr<ViewedCell> base;
  Window window;
};

// A tensor that changes, and that any thread may use: a parameter, a buffer, a leaf's gradient, or the base of views.
struct Cell final : Tensor, graph::Variable, std::enable_shared_from_this<Cell> {
  explicit Cell(Tensor value) : Tensor(std::move(value)) {}
  virtual ~Cell() = default;

  [[nodiscard]] Tensor get();
  // A write in place, which is undone if it does not fit in memory. The cell keeps its place on the tape.
  void update(const graph::NodeRef& node);
  // Swaps the value together with its place on the tape.
  void swap(Tensor& other);
  // Freezes or thaws a leaf, which keeps its hooks and its place in recorded graphs. `value` is the cell's, or that of
  // the base whose place on the tape it holds.
  void set_trainable(bool on, Tensor value);
  // The tape node of a leaf, frozen or not.
  [[nodiscard]] detail::Ref<TapeNode> leaf();
  // The views so far go on with the present value, and no longer follow the cell. Returns the new cell that they
  // follow.
  std::shared_ptr<Cell> leave_views_behind();
  // From now on it shows, and writes to, a part of another cell.
  void back_with(Backing other);
  // Whether it is `other`, or shows a part of it.
  [[nodiscard]] bool depends_on(const Cell& other) const;

  graph::NodeRef present() override;
  void restore(const graph::NodeRef& earlier) override;

  // The rest needs the lock.

  // The value as this thread sees it, which differs while it runs a checkpointed function again. A cell with a backing
  // has only its place on the tape here.
  Tensor& current();
  // Likewise, for a change.
  Tensor& to_write();

  std::shared_ptr<const Placement> placement;
  detail::Ref<TapeNode> frozen_leaf;
  std::weak_ptr<ViewedCell> views;
  std::shared_ptr<const Backing> backing;
  bool is_rebound = false;  // It has been assigned a tensor, whose views it has taken over, and not been written since.
};

using CellRef = std::shared_ptr<Cell>;

// What the views of one cell share, under the cells' lock.
struct ViewedCell {
  CellRef cell;
  // The views' nodes, so that a read need not make one. A write drops them, so that it can reuse the buffer.
  std::list<graph::NodeRef> nodes = {};
  std::uint64_t version = 0;
};

// Has the cell go back to `before` if `after` does not fit in memory.
void note_pending_write(const CellRef& cell, graph::NodeRef before, graph::Node& after);

struct CellWrite {
  Parameter cell;
  Tensor value;
};

// Adds a write to some that are to be made together. One to a cell with a backing becomes a write to its base.
void stage_write(std::vector<CellWrite>& writes, const Parameter& cell, Tensor value);

// The value to start a cell's one write from. It includes the `writes` so far to cells that share its memory.
Tensor staged_value(const std::vector<CellWrite>& writes, const Parameter& cell);

// A value fit to be kept as state: detached, converted, and independent of borrowed or mapped memory.
Tensor own_value(const Tensor& value, DType dtype, Device device);

// The cells' values at one moment.
std::vector<Tensor> read_cells(const std::vector<Parameter>& cells);

// Swaps each staged value with its cell's, all at one moment. The cells keep their gradients.
void exchange_cells(std::vector<CellWrite>& writes);

// Likewise, but each write is undone if it does not fit in memory.
void update_cells(std::vector<CellWrite>& writes);

// Raises while a model is exported.
void check_state_may_change();

}  // namespace frit::autograd

namespace frit::detail {

struct CellAccess {
  static const std::shared_ptr<Tensor>& cell(const Parameter& parameter) { return parameter.cell_; }
  static Parameter parameter(std::shared_ptr<Tensor> cell) { return Parameter(std::move(cell), nullptr); }
};

}  // namespace frit::detail
