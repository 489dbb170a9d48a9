#include "frit/ops/resampling.hpp"

#include <algorithm>
#include <cmath>

#include "ops/recording/axes.hpp"

namespace frit::detail {
namespace {

double filter_at(const Resampling& resampling, double offset) {
  const double distance = std::abs(offset * (1 / resampling.blur));
  if (!resampling.is_cubic) return std::max(1 - distance, 0.0);
  if (distance < 1) return cubic_near(distance, resampling.cubic_a);
  return distance < 2 ? cubic_far(distance, resampling.cubic_a) : 0;
}

}  // namespace

Resampling antialiased(std::int64_t from, std::int64_t to, double step, bool is_cubic) {
  return {from, to, (step - 1) / 2, step, is_cubic, pillow_cubic_a, std::max(step, 1.0), true};
}

Taps<double> taps_of(const Resampling& resampling) {
  const double reach = (resampling.is_cubic ? 2 : 1) * resampling.blur;
  const auto source_of = [&](std::int64_t i) {
    const double source = resampling.start + static_cast<double>(i) * resampling.step;
    return std::clamp(source, -reach - 1, static_cast<double>(resampling.from) + reach);
  };
  const auto at_or_below = [](double position) { return static_cast<std::int64_t>(std::floor(position)); };
  const auto inside = [&](std::int64_t at) { return std::clamp<std::int64_t>(at, 0, resampling.from - 1); };
  Taps<double> taps;
  for (std::int64_t i = 0; i < resampling.to; ++i) {
    const std::int64_t first = taps.first.emplace_back(inside(at_or_below(source_of(i) - reach) + 1));
    taps.count = std::max(taps.count, inside(at_or_below(source_of(i) + reach)) - first + 1);
  }
  taps.weights.resize(resampling.to * taps.count);
  for (std::int64_t i = 0; i < resampling.to; ++i) {
    const double source = source_of(i);
    taps.first[i] = std::min(taps.first[i], resampling.from - taps.count);
    const std::span weights(&taps.weights[i * taps.count], taps.count);
    double total = 0;
    for (std::int64_t at = at_or_below(source - reach) + 1; at <= at_or_below(source + reach); ++at) {
      if (resampling.excludes_outside && at != inside(at)) continue;
      const double weight = filter_at(resampling, static_cast<double>(at) - source);
      weights[inside(at) - taps.first[i]] += weight;
      total += weight;
    }
    for (double& weight : weights) weight /= total != 0 ? total : 1;
  }
  return taps;
}

Tensor neighbours_of(const Tensor& x, std::int64_t axis, const Taps<double>& taps) {
  const Tensor first = asarray(taps.first, {std::ssize(taps.first), 1}, ops::beside(x));
  return take(x, first + arange(taps.count, ops::beside(x)), axis);
}

// A matmul with a dense matrix of weights would spread a NaN over its whole row.
Tensor resample_axis(const Tensor& x, std::int64_t axis, const Resampling& resampling) {
  const Taps<double> taps = taps_of(resampling);
  Shape shape(x.ndim() - axis + 1, 1);
  shape[0] = resampling.to;
  shape[1] = taps.count;
  const Tensor weights = asarray(taps.weights, shape, ops::beside(x, result_type(x.dtype(), float32)));
  return sum(where(weights == 0, 0, neighbours_of(x, axis, taps) * weights), axis + 1);
}

}  // namespace frit::detail
