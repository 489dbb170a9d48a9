#include "backends/codegen/matrices/declare.hpp"

#include <algorithm>

namespace frit::codegen {

Template declare_matrices(Module& module, const Target& target, DType dtype, std::int64_t vectors) {
  Template variables;
  variables.set("DTYPE", dtype)
      .set("HIGH", target.matrices.m)
      .set("WIDE", target.matrices.n)
      .set("DEEP", target.matrices.k)
      .set("SUBGROUP", target.subgroup_size)
      .set("ELEMENTS", target.matrices.m * target.matrices.n / target.subgroup_size)
      .set("VECTORS", vectors);
  module.use_subgroups(target.subgroup_size);
  module.add(variables.expand("matrices.wgsl"));
  return variables;
}

std::string bits_loader(Module& module, kernel::Operand operand, bool vectors) {
  operand.dtype = vectors ? int32 : uint16;
  return module.loader(operand, vectors ? 4 : 1);
}

Kernel probe_layout(const Target& target, DType dtype) {
  const std::int64_t count = std::int64_t{target.matrices.m} * target.matrices.n;
  Module module(target);
  module.add(declare_matrices(module, target, dtype, count / 4 + count / narrow_lanes)
                 .set("LEFT", target.matrices.n == target.matrices.k)
                 .set("STORE", module.storer({.buffer = 0, .bytes = 8 * count}, 1))
                 .expand("probe_layout.wgsl"));
  return module.finish("  probe(thread);\n", target.subgroup_size, 1);
}

MatrixLayout layout_from(std::span<const float> probed, const Target& target) {
  const int wide = target.matrices.n;
  const int count = target.matrices.m * wide;
  const int elements = count / target.subgroup_size;
  const auto position = [&](int lane, int element) { return static_cast<int>(probed[lane * elements + element]); };
  MatrixLayout layout{.is_known = true};
  int covered = 0;  // Each bit of a position must come from one bit of the lane or the element.
  for (std::size_t bit = 0; bit < layout.lane_bits.size(); ++bit) {
    const int by_lane = (1 << bit) < target.subgroup_size ? position(1 << bit, 0) : 0;
    const int by_element = (1 << bit) < elements ? position(0, 1 << bit) : 0;
    layout.lane_bits[bit] = {by_lane / wide, by_lane % wide};
    layout.element_bits[bit] = {by_element / wide, by_element % wide};
    if (std::popcount(static_cast<unsigned>(by_lane)) > 1 || std::popcount(static_cast<unsigned>(by_element)) > 1)
      return {};
    covered |= by_lane | by_element;
  }
  for (int at = 0; at < count; ++at) {
    int expected = 0;
    for (std::size_t bit = 0; bit < layout.lane_bits.size(); ++bit)
      expected += position(at / elements & 1 << bit, 0) + position(0, at % elements & 1 << bit);
    if (probed[at] != static_cast<float>(expected) || covered != count - 1) return {};
  }
  layout.is_left_alike = std::ranges::equal(probed.first(count), probed.subspan(count, count));
  return layout;
}

}  // namespace frit::codegen
