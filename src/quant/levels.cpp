#include "quant/levels.hpp"

#include "frit/ops.hpp"
#include "frit/runtime.hpp"

namespace frit::quant {

Levels fit_4_bit_levels(const Tensor& groups) {
  constexpr int top = 15;
  // Neighbouring groups lie side by side, so that their sums fill whole vectors.
  const Tensor weights = contiguous(transpose(flatten(groups, 1, 2), 1, 2));
  const auto total = [](const Tensor& x) { return sum(x, 1, {.keepdims = true}); };
  // Each is divided first, since their difference could overflow.
  const Tensor least = minimum(min(weights, 1, {.keepdims = true}), 0) / top;
  const Tensor most = maximum(max(weights, 1, {.keepdims = true}), 0) / top;
  // The search counts in the step that spans the range, so that no square overflows or vanishes.
  const Tensor step = most - least;
  const Tensor unit = where(step == 0, 1, step);
  const Tensor x = weights / unit;
  const Tensor centre = (most + least) / unit * (top / 2.0);
  // An error in a large weight costs a model more, so a plain sum of squares would clip too much.
  const Tensor importance = sqrt(total(x * x) / groups.size(-1) + x * x);
  eval(importance);

  Tensor best_gain = zeros_like(step);
  Levels best{ones_like(step), zeros_like(step)};
  // The range is cut into 14, 14.5, ... 17 steps, with the zero point on either side of the one that centres it.
  for (int half_steps = 28; half_steps <= 34; ++half_steps) {
    const double stretch = half_steps / (2.0 * top);
    const Tensor rounded = round(x * stretch);
    const Tensor below = floor(top / 2.0 - centre * stretch);
    for (const int side : {0, 1}) {
      const Tensor point = minimum(maximum(below + side, 0), top);
      const Tensor levels = minimum(maximum(rounded, -point), top - point);
      const Tensor weighted = importance * levels;
      // Least squares gives the best scale for these levels, and `gain` is by how much that lowers the error.
      const Tensor product = total(weighted * x);
      const Tensor scale = product / maximum(total(weighted * levels), 1e-30);
      const Tensor gain = scale * product;
      const Tensor is_better = gain > best_gain;
      best = {where(is_better, scale, best.scales), where(is_better, point, best.zero_points)};
      best_gain = where(is_better, gain, best_gain);
    }
  }
  eval(best.scales, best.zero_points);
  const Shape shape{groups.size(0), groups.size(1), groups.size(2), 1};
  return {reshape(best.scales * step, shape), reshape(best.zero_points, shape)};
}

}  // namespace frit::quant
