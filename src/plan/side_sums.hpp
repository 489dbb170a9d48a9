#pragma once

#include <vector>

#include "kernel/capabilities.hpp"
#include "plan/steps.hpp"

// Which sums can be taken on the side, by a kernel that reduces other axes.
namespace frit::plan {

struct SumRole {
  // It sums columns, and the plan reduces rows of the same shape, as a norm's gradients do.
  bool is_side_sum = false;
  bool feeds_rows = false;  // It is such a sum, or a map whose result goes on to one or to such rows.
};
using SumRoles = std::vector<SumRole>;  // By step.

SumRoles find_side_sums(const Steps& lowered, const kernel::Capabilities& capabilities);

// Those on which its output has stride 0.
AxisMask reduced_axes(const Step& step);
inline bool are_last_axes(AxisMask axes, std::size_t rank) { return (axes | (axes - 1)) == axis_bit(rank) - 1; }

// Whether it is a sum that accumulates in float32.
bool is_plain_sum(const Step& step);
// The length of the result of such a sum over leading axes, and of the rows of a reduction over the last axes. 0 for
// any other step.
std::int64_t summed_columns(const Step& step);
std::int64_t reduced_row_length(const Step& step);

}  // namespace frit::plan
