#include "distributed/variables.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "distributed/communicator.hpp"
#include "frit/ops.hpp"

namespace frit::distributed {

NamedParameters cells_of(const nn::Module& model) {
  NamedParameters cells = model.named_parameters();
  std::ranges::copy(model.named_buffers(), std::back_inserter(cells));
  return cells;
}

Placement placement_now(const Parameter& cell) {
  const auto placement = autograd::placement_of(cell);
  return placement ? *placement : Placement{.region = {cell.shape()}, .world = Communicator::of(world())};
}

void require_not_averaged(std::string_view op, const Parameter& cell) {
  if (!placement_now(cell).is_averaged) return;
  fail<ValueError>(op,
                   ": the model is data parallel already; split its layers first, then make the pipeline, and "
                   "call data_parallel or fully_shard once, last");
}

WholeCells::WholeCells(const std::vector<Parameter>& cells) {
  try {
    for (const Parameter& cell : cells) {
      const auto placement = autograd::placement_of(cell);
      if (placement && placement->gather) scopes_.push_back(placement->gather());
    }
  } catch (...) {
    while (!scopes_.empty()) scopes_.pop_back();
    throw;
  }
}

// In the reverse order, as their hooks need.
WholeCells::~WholeCells() {
  while (!scopes_.empty()) scopes_.pop_back();
}

Tensor copied_slices(const Tensor& x, std::int64_t axis, const std::vector<Span>& slices) {
  Tensors positions;
  for (const Span& slice : slices) positions.push_back(arange(slice.begin, slice.end, 1, {int64, x.device()}));
  return take(x.detach(), concat(positions), axis);
}

}  // namespace frit::distributed
