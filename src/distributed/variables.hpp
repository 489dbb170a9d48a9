#pragma once

#include "autograd/placement.hpp"
#include "frit/nn/module.hpp"

// What the kinds of parallelism share in placing a module's cells.
namespace frit::distributed {

using autograd::Placement;

// The parameters, and then the buffers.
NamedParameters cells_of(const nn::Module& model);

// The cell's placement, or that of a whole one.
Placement placement_now(const Parameter& cell);

// Raises if the cell is data parallel already.
void require_not_averaged(std::string_view op, const Parameter& cell);

// While it lives, these cells are whole.
class WholeCells {
 public:
  explicit WholeCells(const std::vector<Parameter>& cells);
  WholeCells(const WholeCells&) = delete;
  WholeCells& operator=(const WholeCells&) = delete;
  ~WholeCells();

 private:
  std::vector<std::shared_ptr<void>> scopes_;
};

// A copy of some slices of an axis. A view would keep all of `x` alive.
Tensor copied_slices(const Tensor& x, std::int64_t axis, const std::vector<Span>& slices);

}  // namespace frit::distributed
