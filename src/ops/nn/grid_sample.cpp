#include "frit/ops/sampling.hpp"

#include <algorithm>

#include "frit/ops/resampling.hpp"
#include "ops/recording/axes.hpp"
#include "ops/recording/record.hpp"

namespace frit {

using namespace ops;

namespace detail {

Neighbours neighbours_at(const Tensor& position, std::int64_t size, const GridSampleOptions& options) {
  if (size < 1) fail<ShapeError>("grid_sample: the image has an axis without pixels");
  const bool reflects = options.padding_mode == SamplePadding::Reflection;
  Neighbours found;
  const auto add = [&](Tensor at, const Tensor& weight) {
    if (reflects) {
      const std::int64_t period = options.align_corners ? std::max<std::int64_t>(2 * size - 2, 1) : 2 * size;
      at = at % period;
      at = where(at < size, at, period - (options.align_corners ? 0 : 1) - at);
    }
    const Tensor index = where(at > 0, minimum(at, size - 1), 0).to(int64);  // Even NaN gives a pixel.
    found.push_back({index, weight, options.padding_mode == SamplePadding::Zeros ? (at >= 0) & (at < size) : Tensor()});
  };
  // Beyond the filter's reach nothing changes, and an infinite position would have no fraction.
  const Tensor near = reflects ? position : clip(position, -3, size + 2);
  if (options.mode == SampleMode::Nearest) {
    add(round(near.detach()), floor(near) * 0 + 1);  // A weight of 1 that gives the grid a gradient, of zeros.
    return found;
  }
  const Tensor below = floor(near.detach());
  const Tensor t = near - below;
  if (options.mode == SampleMode::Bilinear) {
    add(below, 1 - t);
    add(below + 1, t);
  } else {
    add(below - 1, cubic_far(t + 1, pytorch_cubic_a));
    add(below, cubic_near(t, pytorch_cubic_a));
    add(below + 1, cubic_near(1 - t, pytorch_cubic_a));
    add(below + 2, cubic_far(2 - t, pytorch_cubic_a));
  }
  return found;
}

Tensor sample_at(const Tensor& x, const std::vector<Neighbours>& axes) {
  const auto both = [](const Tensor& a, const Tensor& b) {
    if (a.defined() && b.defined()) return a & b;
    return a.defined() ? a : b;
  };
  Neighbours corners = axes[0];
  for (std::int64_t axis = 1; axis < std::ssize(axes); ++axis) {
    Neighbours more;
    for (const Neighbour& corner : corners) {
      for (const Neighbour& next : axes[axis])
        more.push_back({corner.index * x.size(2 + axis) + next.index, corner.weight * next.weight,
                        both(corner.counts, next.counts)});
    }
    corners = std::move(more);
  }
  Shape shape = corners[0].index.shape();
  const auto rows = [&](const Tensor& values) { return expand_dims(flatten(broadcast_to(values, shape), 1), 1); };
  const Tensor planes = flatten(x.to(result_type(x.dtype(), float32)), 2);
  Tensor total;
  for (const Neighbour& corner : corners) {
    const Tensor pixels = take_along_axis(planes, rows(corner.index), 2);
    const Tensor part =
        (corner.counts.defined() ? where(rows(corner.counts), pixels, 0) : pixels) * rows(corner.weight);
    total = total.defined() ? total + part : part;
  }
  shape.insert(shape.begin() + 1, x.size(1));
  return reshape(total, shape);
}

}  // namespace detail

Tensor grid_sample(const Tensor& x, const Tensor& grid, const GridSampleOptions& options) {
  require_floating("grid_sample", x);
  require_floating("grid_sample", grid);
  if (x.ndim() < 3 || x.ndim() > 5)
    fail<ShapeError>("grid_sample: needs [N, C] and one to three more axes, not ", x.shape());
  if (grid.ndim() != x.ndim() || grid.size(0) != x.size(0) || grid.size(-1) != x.ndim() - 2)
    fail<ShapeError>("grid_sample: a grid of shape ", grid.shape(), " does not fit shape ", x.shape());
  const Tensors coordinates = unstack(grid.to(widened(grid.dtype())), -1);
  std::vector<detail::Neighbours> axes;
  for (std::int64_t axis = 2; axis < x.ndim(); ++axis) {
    const Tensor share = coordinates[x.ndim() - 1 - axis] + 1;
    const std::int64_t size = x.size(axis);
    axes.push_back(
        detail::neighbours_at(options.align_corners ? share / 2 * (size - 1) : (share * size - 1) / 2, size, options));
  }
  return detail::sample_at(x, axes).to(result_type(x.dtype(), grid.dtype()));
}

// Element-wise and not a matmul, which autocast would round to 16 bits: too few for a position in pixels.
Tensor affine_grid(const Tensor& theta, const Shape& size, const AffineGridOptions& options) {
  require_floating("affine_grid", theta);
  const std::int64_t axes = std::ssize(size) - 2;
  if ((axes != 2 && axes != 3) || theta.shape() != Shape{size[0], axes, axes + 1})
    fail<ShapeError>("affine_grid: needs theta [N, 2, 3] for a size [N, C, H, W], or [N, 3, 4] for a volume, not ",
                     theta.shape(), " for ", size);
  check_shape("affine_grid", size);
  const Tensor wide = theta.to(widened(theta.dtype()));
  Shape matrices(axes + 3, 1);
  matrices[0] = size[0];
  matrices[axes + 1] = axes;
  matrices[axes + 2] = axes + 1;
  const Tensors columns = unstack(reshape(wide, matrices), -1);
  Tensor grid = columns[axes];
  for (std::int64_t axis = 0; axis < axes; ++axis) {
    const std::int64_t count = size[2 + axis];
    const Tensor centred = arange(1 - count, count, 2, beside(wide, wide.dtype()));
    const Tensor line = centred / std::max<std::int64_t>(options.align_corners ? count - 1 : count, 1);
    grid = grid + columns[axes - 1 - axis] * along_axis(line, 1 + axis, axes + 2);
  }
  return grid.to(theta.dtype());
}

}  // namespace frit
