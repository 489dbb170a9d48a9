#include "plan/side_sums.hpp"

#include <algorithm>
#include <set>

namespace frit::plan {
namespace {

constexpr std::int64_t least_rows = 16;

// The sizes of the last axes that are all reduced or all kept, and of those before them. Zeros if those are mixed.
std::pair<std::int64_t, std::int64_t> split_sizes(const Step& step, bool last_are_reduced) {
  std::int64_t first = 1;
  std::int64_t last = 1;
  for (std::size_t axis = 0; axis < step.shape.size(); ++axis) {
    if (step.shape[axis] == 1) continue;
    const bool is_last = (step.outputs[0].strides[axis] == 0) == last_are_reduced;
    if (!is_last && last > 1) return {};
    (is_last ? last : first) *= step.shape[axis];
  }
  return {first, last};
}

bool is_contiguous_along_rows(const Step& step) {
  return step.shape.back() > 1 && std::ranges::all_of(step.inputs, [](const Value& input) {
           return input.source != Value::Source::Storage || std::abs(input.strides.back()) <= 1;
         });
}

}  // namespace

AxisMask reduced_axes(const Step& step) {
  AxisMask axes = 0;
  for (std::size_t axis = 0; axis < step.shape.size(); ++axis)
    axes |= step.outputs[0].strides[axis] == 0 ? axis_bit(axis) : 0;
  return axes;
}

bool is_plain_sum(const Step& step) {
  return (step.kind == Step::Kind::Reduce || step.kind == Step::Kind::SideSum) && step.reduction == kernel::Prim::Add &&
         step.compute == float32;
}

std::int64_t summed_columns(const Step& step) {
  const std::int64_t columns = is_plain_sum(step) ? split_sizes(step, false).second : 0;
  return columns > 1 ? columns : 0;
}

std::int64_t reduced_row_length(const Step& step) {
  if (step.kind != Step::Kind::Reduce) return 0;
  const auto [rows, length] = split_sizes(step, true);
  return rows > 1 ? length : 0;
}

SumRoles find_side_sums(const Steps& lowered, const kernel::Capabilities& capabilities) {
  const std::vector<Step>& steps = lowered.steps;
  SumRoles roles(steps.size());
  std::set<std::pair<std::int64_t, std::int64_t>> reduced_rows;  // How many, and how long.
  for (const Step& step : steps) {
    const std::int64_t length = reduced_row_length(step);
    if (length > 0 && length <= capabilities.longest_side_sum_row && numel(step.shape) >= least_rows * length)
      reduced_rows.emplace(numel(step.shape) / length, length);
  }
  if (reduced_rows.empty()) return roles;
  // A sum that is spread over its terms again, as in batch norm, does better in a kernel that can go on with it.
  std::vector<bool> is_spread(lowered.storages.size());
  std::vector<bool> goes_to_rows(lowered.storages.size());
  for (std::size_t index = steps.size(); index-- > 0;) {
    const Step& step = steps[index];
    const bool is_map = step.kind == Step::Kind::Map;
    if (step.outputs.empty() || (!is_map && step.kind != Step::Kind::Reduce)) continue;
    const int result = step.outputs[0].id;
    const std::int64_t points = numel(step.shape);
    const auto has_rows_of = [&](std::int64_t length) {
      return length > 0 && reduced_rows.contains({points / length, length}) && is_contiguous_along_rows(step);
    };
    SumRole& role = roles[index];
    role.is_side_sum = !is_spread[result] && has_rows_of(summed_columns(step));
    role.feeds_rows = role.is_side_sum || (is_map && goes_to_rows[result]);
    const bool passes_on = role.feeds_rows || has_rows_of(reduced_row_length(step));
    for (const Value& input : step.inputs) {
      if (input.source != Value::Source::Storage) continue;
      const bool is_repeated =
          lowered.storages[input.id].bytes < points * static_cast<std::int64_t>(item_size(input.dtype));
      if (is_repeated || (is_map && is_spread[result])) is_spread[input.id] = true;
      if (!is_repeated && passes_on && is_dense(input.shape, input.strides)) goes_to_rows[input.id] = true;
    }
  }
  return roles;
}

}  // namespace frit::plan
