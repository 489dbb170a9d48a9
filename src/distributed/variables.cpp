#include "distributed/variables.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "distributed/communicator.hpp"
#include "frit/ops.hpp"

namespace frit::distributed {

NamedParameters variables_of(const nn::Module& model) {
  NamedParameters variables = model.named_parameters();
  std::ranges::copy(model.named_buffers(), std::back_inserter(variables));
  return variables;
}

Placement placement_now(const Parameter& variable) {
  const auto placement = autograd::placement_of(variable);
  return placement ? *placement : Placement{.region = {variable.shape()}, .world = Communicator::of(world())};
}

void require_not_averaged(std::string_view op, const Parameter& variable) {
  if (!placement_now(variable).is_averaged) return;
  fail<ValueError>(op,
                   ": the model is data parallel already; split its layers first, then make the pipeline, and "
                   "call data_parallel or fully_shard once, last");
}

WholeVariables::WholeVariables(const std::vector<Parameter>& variables) {
  try {
    for (const Parameter& variable : variables) {
      const auto placement = autograd::placement_of(variable);
      if (placement && placement->gather) scopes_.push_back(placement->gather());
    }
  } catch (...) {
    while (!scopes_.empty()) scopes_.pop_back();
    throw;
  }
}

// In the reverse order, as their hooks need.
WholeVariables::~WholeVariables() {
  while (!scopes_.empty()) scopes_.pop_back();
}

Tensor copied_slices(const Tensor& x, std::int64_t axis, const std::vector<Span>& slices) {
  Tensors positions;
  for (const Span& slice : slices) positions.push_back(arange(slice.begin, slice.end, 1, {int64, x.device()}));
  return take(x.detach(), concat(positions), axis);
}

}  // namespace frit::distributed
