#include <algorithm>
#include <numeric>

#include "ops/nn/window.hpp"
#include "ops/recording/axes.hpp"
#include "ops/recording/tracer.hpp"

namespace frit {
namespace {

using namespace ops;

// The windows along one axis. Window i runs from floor(i * length / count) to ceil((i + 1) * length / count).
struct Windows {
  Windows(const Tensor& x, std::int64_t length, std::int64_t count) {
    const Tensor numbers = expand_dims(arange(count, beside(x)), 1);
    const Tensor starts = floor_divide(numbers * length, count);
    const Tensor ends = floor_divide((numbers + 1) * length + (count - 1), count);
    const std::int64_t longest = ceil_div(length + count - std::gcd(length, count), count);
    const Tensor reach = starts + arange(longest, beside(x));
    positions = minimum(reach, ends - 1);
    inside = reach < ends;
    sizes = ends - starts;
  }

  Tensor positions;  // [count, longest]. A shorter window repeats its last.
  Tensor inside;
  Tensor sizes;  // [count, 1].
};

void check(std::string_view op, const Tensor& x, const Shape& sizes) {
  check_signals(op, x, sizes.size());
  if (std::ranges::min(sizes) < 1 || std::ranges::max(sizes) > INT32_MAX)
    fail<ValueError>(op, ": the sizes ", sizes, " are not between 1 and 2^31 - 1");
}

Tensor average(std::string_view op, const Tensor& x, const Shape& sizes) {
  check(op, x, sizes);
  const std::int64_t first = x.ndim() - std::ssize(sizes);
  const auto divides = [](std::int64_t size, std::int64_t length) { return length % size == 0; };
  const auto describe = [&]() -> std::optional<TracedCall> {
    if (!std::equal(sizes.begin(), sizes.end(), x.shape().begin() + first, divides)) return {};
    Slides slides;
    for (std::int64_t axis = first; axis < x.ndim(); ++axis)
      slides.push_back({x.size(axis) / sizes[axis - first], x.size(axis) / sizes[axis - first]});
    return TracedCall({x}, tracing::PoolAttributes{slides});
  };
  return traced(average_pool_op, describe, [&] {
    // Axes that the sizes divide are split, and share one reduction.
    Shape split(x.shape().begin(), x.shape().begin() + first);
    std::vector<std::int64_t> within;
    for (std::int64_t axis = first; axis < x.ndim(); ++axis) {
      const std::int64_t count = x.size(axis) % sizes[axis - first] == 0 ? sizes[axis - first] : x.size(axis);
      split.push_back(count);
      within.push_back(std::ssize(split));
      split.push_back(x.size(axis) / count);
    }
    Tensor result = mean(reshape(x.to(widened(x.dtype())), split), within);
    for (std::int64_t axis = first; axis < x.ndim(); ++axis) {
      if (result.size(axis) == sizes[axis - first]) continue;
      const Windows windows(x, x.size(axis), sizes[axis - first]);
      const Tensor items = take(moveaxis(result, axis, -1), windows.positions, -1);
      result = moveaxis(sum(where(windows.inside, items, 0), -1) / squeeze(windows.sizes, 1), -1, axis);
    }
    return result.to(x.dtype());
  });
}

ValuesAndIndices largest(std::string_view op, const Tensor& x, const Shape& sizes) {
  check(op, x, sizes);
  const std::int64_t first = x.ndim() - std::ssize(sizes);
  Tensor positions = Windows(x, x.size(-1), sizes.back()).positions;
  if (sizes.size() == 2) {
    const Tensor rows = Windows(x, x.size(-2), sizes[0]).positions;
    positions = flatten(rows[{Slice{}, newaxis, Slice{}, newaxis}] * x.size(-1) + expand_dims(positions, 1), 2);
  }
  const Tensor pixels = flatten(x, first);
  const Tensor items = take(pixels.detach(), positions, -1);
  const Tensor chosen = squeeze(gather(broadcast_to(positions, items.shape()), -1, argmax(items, -1, {true})), -1);
  return {reshape(gather(pixels, -1, flatten(chosen, first)), chosen.shape()), chosen};
}

}  // namespace

Tensor adaptive_avg_pool1d(const Tensor& x, std::int64_t size) {
  return average("adaptive_avg_pool1d", x, sizes_of(size));
}
Tensor adaptive_avg_pool2d(const Tensor& x, Size2d size) { return average("adaptive_avg_pool2d", x, sizes_of(size)); }
Tensor adaptive_avg_pool3d(const Tensor& x, Size3d size) { return average("adaptive_avg_pool3d", x, sizes_of(size)); }

ValuesAndIndices adaptive_max_pool1d_with_indices(const Tensor& x, std::int64_t size) {
  return largest("adaptive_max_pool1d", x, sizes_of(size));
}
ValuesAndIndices adaptive_max_pool2d_with_indices(const Tensor& x, Size2d size) {
  return largest("adaptive_max_pool2d", x, sizes_of(size));
}
Tensor adaptive_max_pool1d(const Tensor& x, std::int64_t size) {
  return adaptive_max_pool1d_with_indices(x, size).values;
}
Tensor adaptive_max_pool2d(const Tensor& x, Size2d size) { return adaptive_max_pool2d_with_indices(x, size).values; }

}  // namespace frit
