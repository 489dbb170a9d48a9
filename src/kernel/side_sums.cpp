#include "kernel/side_sums.hpp"

namespace frit::kernel {

AxisMask summed_axes(const Operand& result) {
  AxisMask axes = 0;
  for (std::size_t axis = 0; axis < result.strides.size(); ++axis)
    axes |= result.strides[axis] == 0 ? axis_bit(axis) : 0;
  return axes;
}

Operand scratch_floats(int slot, std::int64_t& end, std::int64_t count, Strides strides) {
  constexpr std::int64_t size = sizeof(float);
  const std::int64_t start = round_up(end, size * Offset::alignment);
  end = round_up(start + count * size, size * Offset::alignment);
  return {.buffer = slot, .strides = std::move(strides), .offset = {.constant = start / size}, .bytes = end};
}

PlainLaunches split_side_sums(const Launch& launch, int scratch_slot, std::int64_t scratch_start) {
  PlainLaunches plain{.list = {launch}, .scratch_end = scratch_start};
  AxisMask reduced = 0;
  for (int i = 0; i < std::ssize(launch.program); ++i) {
    const Instruction& sum = launch.program[i];
    if (sum.code != Code::SideSum) continue;
    const Operand& result = launch.operands[sum.ref];
    const AxisMask axes = summed_axes(result);
    Launch& first = plain.list[0];
    if (!launch.reduces() && !launch.anchor && (reduced == 0 || reduced == axes)) {
      reduced = axes;
      first.program[i] = {.code = Code::Reduce, .args = sum.args};
      first.add(Code::Store, result, {i, -1, -1});
      continue;
    }
    const Operand terms =
        scratch_floats(scratch_slot, plain.scratch_end, numel(launch.domain), dense_strides(launch.domain));
    first.program[i] = {};
    first.add(Code::Store, terms, sum.args);
    Launch& later = plain.list.emplace_back(Launch{.domain = launch.domain});
    const int total = later.add({.code = Code::Reduce, .args = {later.add(Code::Load, terms), -1, -1}});
    later.add(Code::Store, result, {total, -1, -1});
    later.arrange(axes);
  }
  plain.list[0].prune();
  if (reduced != 0) plain.list[0].arrange(reduced);
  return plain;
}

}  // namespace frit::kernel
