#pragma once

#include "kernel/launch.hpp"

namespace frit::kernel {

// Launches without side sums that do, in order, the work of one that has some. Only the first has the anchor op.
struct PlainLaunches {
  std::vector<Launch> list;
  std::int64_t scratch_end = 0;  // In bytes.
};

// A launch that has no reduction and no anchor op reduces along its first side sum's axes itself. The terms of any
// other side sum are stored in the scratch slot, from the byte `scratch_start`, and summed by a launch of their own.
PlainLaunches split_side_sums(const Launch& launch, int scratch_slot, std::int64_t scratch_start);

// Those on which a side sum's operand has stride 0.
AxisMask summed_axes(const Operand& result);

// Space for float32 values at the end of a scratch slot, which it moves on.
Operand scratch_floats(int slot, std::int64_t& end, std::int64_t count, Strides strides);

}  // namespace frit::kernel
