#include "graph/layouts.hpp"

#include <algorithm>

namespace frit::graph {

std::optional<Layout> composed(Layout outer, const Layout& inner) {
  Strides* const strides = &outer.strides;
  coalesce(outer.shape, {&strides, 1});
  const Strides steps = dense_strides(outer.shape);
  Layout result{inner.shape, Strides(inner.shape.size(), 0), outer.offset, outer.partial || inner.partial};
  Shape reach(steps.size(), 0);
  for (std::size_t run = 0; run < steps.size(); ++run) {
    reach[run] = inner.offset / steps[run] % outer.shape[run];
    result.offset += reach[run] * outer.strides[run];
  }
  for (std::size_t axis = 0; axis < inner.shape.size(); ++axis) {
    const std::int64_t stride = inner.strides[axis];
    if (inner.shape[axis] <= 1 || stride == 0) continue;
    const auto run = std::ranges::find_if(steps, [&](std::int64_t step) { return step <= stride; }) - steps.begin();
    if (run == std::ssize(steps) || stride % steps[run] != 0) return std::nullopt;
    reach[run] += stride / steps[run] * (inner.shape[axis] - 1);
    if (reach[run] >= outer.shape[run]) return std::nullopt;
    result.strides[axis] = stride / steps[run] * outer.strides[run];
  }
  return result;
}

}  // namespace frit::graph
