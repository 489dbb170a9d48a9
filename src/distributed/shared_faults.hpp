#pragma once

#include "distributed/variables.hpp"
#include "frit/distributed/group.hpp"

// A bad index on one rank must stop the update on all. They exchange a flag, which the device sets and reads, so
// nothing waits for it.
namespace frit::distributed {

// A small tensor on `device` that is invalid on all ranks if one of `tensors` is on any. Some may be undefined.
Tensor shared_witness(const Tensors& tensors, Device device, const Group& group);

// Makes the gradients invalid on all ranks if one is on any.
void share_gradient_faults(const std::vector<Parameter>& parameters, const Group& group);

// Has every backward pass that reaches `parameter` end with that, for as long as the result lives.
std::shared_ptr<autograd::GradientWatcher> watch_for_faults(const Parameter& parameter, const Group& group);

}  // namespace frit::distributed
