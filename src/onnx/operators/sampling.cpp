// Operators that read an image between its pixels, at positions that are data.
#include <algorithm>

#include "onnx/operators/windows.hpp"

namespace frit::onnx::importer {
namespace {

enum class Outside : std::uint8_t { Zeros, Border, Mirror, MirrorAtCentres };

// One of the pixels along an axis that a position draws on.
struct Tap {
  Tensor index;
  Tensor weight;
};

using Taps = std::vector<Tap>;

Taps taps_at(const Tensor& position, std::int64_t size, std::string_view mode, Outside outside) {
  positive("an image's size", size);
  Taps taps;
  const auto add = [&](const Tensor& place, const Tensor& weight) {
    Tensor at = place;
    if (outside == Outside::Mirror || outside == Outside::MirrorAtCentres) {
      const std::int64_t period = outside == Outside::Mirror ? 2 * size : std::max<std::int64_t>(2 * size - 2, 1);
      at = at % period;
      at = where(at < size, at, period - (outside == Outside::Mirror ? 1 : 0) - at);
    }
    const Tensor index = where(at > 0, minimum(at, size - 1), 0).to(int64);  // Even NaN gives a pixel.
    taps.push_back({index, outside == Outside::Zeros ? where((at < 0) | (at >= size), 0, weight) : weight});
  };
  const Tensor below = floor(position);
  const Tensor t = position - below;
  if (mode == "nearest") {
    add(round(position), ones_like(position));
  } else if (mode.ends_with("linear")) {
    add(below, 1 - t);
    add(below + 1, t);
  } else {
    constexpr double a = -0.75;
    const auto near = [](const Tensor& d) { return ((a + 2) * d - (a + 3)) * d * d + 1; };
    const auto far = [](const Tensor& d) { return a * (((d - 5) * d + 8) * d - 4); };
    add(below - 1, far(t + 1));
    add(below, near(t));
    add(below + 1, near(1 - t));
    add(below + 2, far(2 - t));
  }
  return taps;
}

// Images [N, C, sizes...] at positions [N, ...], as [N, C, ...].
Tensor sampled(const Tensor& x, const std::vector<Taps>& axes) {
  Taps corners = axes[0];
  for (std::int64_t axis = 1; axis < std::ssize(axes); ++axis) {
    Taps more;
    for (const Tap& corner : corners) {
      for (const Tap& tap : axes[axis])
        more.push_back({corner.index * x.size(2 + axis) + tap.index, corner.weight * tap.weight});
    }
    corners = std::move(more);
  }
  const Shape places = corners[0].index.shape();
  const auto rows = [&](const Tensor& values) { return expand_dims(flatten(broadcast_to(values, places), 1), 1); };
  const Tensor planes = flatten(wide(x), 2);
  Tensor total;
  for (const Tap& corner : corners) {
    const Tensor part = take_along_axis(planes, rows(corner.index), 2) * rows(corner.weight);
    total = total.defined() ? total + part : part;
  }
  return reshape(total, joined(part_of(x.shape(), 0, 2), part_of(places, 1)));
}

Value run_grid_sample(Call& c) {
  const Tensor x = c.ranked(0, 3, 5);
  const Tensor grid = wide(c.ranked(1, x.ndim()));
  if (grid.size(0) != x.size(0) || grid.size(-1) != x.ndim() - 2)
    fail<ShapeError>("a grid of shape ", grid.shape(), " does not fit shape ", x.shape());
  const bool at_centres = c.flag("align_corners");
  const std::string_view padding = c.word("padding_mode", "zeros");
  const Outside mirror = at_centres ? Outside::MirrorAtCentres : Outside::Mirror;
  const Outside outside = padding == "zeros" ? Outside::Zeros : padding == "border" ? Outside::Border : mirror;
  std::vector<Taps> axes;
  for (std::int64_t axis = 2; axis < x.ndim(); ++axis) {
    const Tensor share = sliced(grid, -1, x.ndim() - 1 - axis) + 1;
    const std::int64_t size = x.size(axis);
    axes.push_back(
        taps_at(at_centres ? share / 2 * (size - 1) : (share * size - 1) / 2, size, c.word("mode", "linear"), outside));
  }
  return sampled(x, axes).to(x.dtype());
}

Value run_affine_grid(Call& c) {
  const Tensor theta = wide(c.ranked(0, 3));
  const std::int64_t count = theta.size(1);
  if (count != 2 && count != 3) fail<ShapeError>("theta needs shape [N, 2, 3] or [N, 3, 4], not ", theta.shape());
  const Shape sizes = part_of(sized("size", c.read_integers(1), count + 2), 2);
  const std::int64_t points = product(sizes);
  Tensors coordinates;
  for (std::int64_t axis = count; axis-- > 0;) {
    const Tensor steps = arange(sizes[axis], {theta.dtype()}) * 2;
    const Tensor line = c.flag("align_corners") ? steps / std::max<std::int64_t>(sizes[axis] - 1, 1) - 1
                                                : (steps + 1) / sizes[axis] - 1;
    coordinates.push_back(broadcast_to(along(line, axis, count), sizes));
  }
  coordinates.push_back(ones(sizes, {theta.dtype()}));
  const Tensor grid = matmul(reshape(stack(coordinates, -1), {points, count + 1}), transpose(theta));
  return reshape(grid, joined(joined({theta.size(0)}, sizes), {count})).to(c.value(0).dtype());
}

Value run_deform_conv(Call& c) {
  const Tensor x = c.ranked(0, 3, 5);
  const Tensor weight = wide(c.ranked(1, x.ndim()));
  const Tensor given = wide(c.ranked(2, x.ndim()));
  const std::int64_t count = x.ndim() - 2;
  const std::int64_t groups = positive("group", c.integer("group", 1));
  const std::int64_t sets = positive("offset_group", c.integer("offset_group", 1));
  const Shape window = part_of(weight.shape(), 2);
  const Shape places = part_of(given.shape(), 2);
  const Slides slides = given_slides(c, window);
  const std::int64_t images = product({x.size(0), sets});
  const Tensor offsets = reshape(given, joined(joined(joined({images}, window), {count}), places));
  std::vector<Taps> axes;
  for (std::int64_t i = 0; i < count; ++i) {
    const Tensor regular = along(arange(window[i]) * slides[i].dilation, i, 2 * count) +
                           along(arange(places[i]) * slides[i].stride - slides[i].before, count + i, 2 * count);
    axes.push_back(taps_at(sliced(offsets, 1 + count, i) + regular, x.size(2 + i), "linear", Outside::Zeros));
  }
  Tensor columns = sampled(reshape(x, joined({images, x.size(1) / sets}, part_of(x.shape(), 2))), axes);
  if (c.has(4)) columns = columns * reshape(c[4], with_size(columns.shape(), 1, 1));
  const std::int64_t terms = numel(part_of(weight.shape(), 1));
  const Tensor sums = matmul(reshape(weight, {groups, weight.size(0) / groups, terms}),
                             reshape(columns, {x.size(0), groups, terms, numel(places)}));
  const Tensor result = reshape(sums, joined({x.size(0), weight.size(0)}, places));
  return (c.has(3) ? result + along(c[3], 1, x.ndim()) : result).to(x.dtype());
}

// Each bin is the mean of a grid of samples. Where the grids' sizes follow the regions', all get the largest, and the
// samples that are too many count for nothing.
Value run_roi_align(Call& c) {
  const Tensor x = c.ranked(0, 4);
  const std::int64_t count = c.ranked(1, 2).size(0);
  const Shape bins{positive("output_height", c.integer("output_height", 1)),
                   positive("output_width", c.integer("output_width", 1))};
  if (count == 0) return zeros(joined({0, x.size(1)}, bins), {x.dtype()});
  const bool is_centred = c.word("coordinate_transformation_mode", c.opset() < 16 ? "" : "half_pixel") == "half_pixel";
  const Tensor corners =
      reshape(wide(c[1]) * c.real("spatial_scale", 1) - (is_centred ? 0.5 : 0), {1, count, 1, 1, 1, 1, 4});
  // The batch is one more axis to sample along. An image that is not there is a bad index.
  const Tensor images = reshape(take(arange(x.size(0)), c[2]), {1, count, 1, 1, 1, 1});
  std::vector<Taps> axes{{{images, ones({})}}};
  for (std::int64_t i = 0; i < 2; ++i) {
    const Tensor start = sliced(corners, -1, 1 - i);
    const Tensor length = sliced(corners, -1, 3 - i) - start;
    const Tensor bin = (is_centred ? length : maximum(length, 1)) / bins[i];
    std::int64_t most = c.integer("sampling_ratio");
    const Tensor samples = most > 0 ? full({}, most, {bin.dtype()}) : ceil(bin);
    if (most <= 0) most = std::max<std::int64_t>(max(samples).item<std::int32_t>(), 1);
    const Tensor sample = along(arange(most), 4 + i, 6);
    const Tensor position = start + bin * (along(arange(bins[i]), 2 + i, 6) + (sample + 0.5) / maximum(samples, 1));
    const std::int64_t size = x.size(2 + i);
    const Tensor counts = (sample < samples) & (position >= -1) & (position <= size);
    axes.push_back(taps_at(position, size, "linear", Outside::Border));
    for (Tap& tap : axes.back()) tap.weight = where(counts, tap.weight / maximum(samples, 1), 0);
  }
  return transpose(sum(sampled(expand_dims(transpose(x, 0, 1), 0), axes), {-2, -1})[0], 0, 1).to(x.dtype());
}

constexpr Operator table[]{
    {"AffineGrid", run_affine_grid, 2, 2, "align_corners", 0, 0b10},
    {"DeformConv", run_deform_conv, 3, 5, "dilations group kernel_shape offset_group pads strides", Layer},
    {"GridSample", run_grid_sample, 2, 2,
     "align_corners mode=linear|bilinear|nearest|cubic|bicubic padding_mode=zeros|border|reflection"},
    {"RoiAlign", run_roi_align, 3, 3,
     "coordinate_transformation_mode=half_pixel|output_half_pixel mode=avg output_height output_width sampling_ratio "
     "spatial_scale"},
};

}  // namespace

Operators sampling_operators() { return table; }

}  // namespace frit::onnx::importer
