// Operators that read an image between its pixels, at positions that are data.
#include <algorithm>

#include "onnx/operators/windows.hpp"

namespace frit::onnx::importer {
namespace {

using detail::Neighbour;
using detail::Neighbours;
using detail::neighbours_at;
using detail::sample_at;

Value run_grid_sample(NodeContext& c) {
  const std::string_view mode = c.word("mode", "linear");
  const std::string_view padding = c.word("padding_mode", "zeros");
  GridSampleOptions options{.align_corners = c.flag("align_corners")};
  if (mode == "nearest") options.mode = SampleMode::Nearest;
  if (mode.ends_with("cubic")) options.mode = SampleMode::Bicubic;
  if (padding == "border") options.padding_mode = SamplePadding::Border;
  if (padding == "reflection") options.padding_mode = SamplePadding::Reflection;
  return grid_sample(wide(c[0]), c[1], options).to(c.value(0).dtype());
}

Value run_affine_grid(NodeContext& c) { return affine_grid(c[0], c.read_integers(1), {c.flag("align_corners")}); }

Value run_deform_conv(NodeContext& c) {
  const Tensor x = c.ranked(0, 3, 5);
  const Tensor weight = wide(c.ranked(1, x.ndim()));
  const Tensor given = wide(c.ranked(2, x.ndim()));
  const std::int64_t count = x.ndim() - 2;
  const std::int64_t groups = positive("group", c.integer("group", 1));
  const std::int64_t sets = positive("offset_group", c.integer("offset_group", 1));
  const Shape window = part_of(weight.shape(), 2);
  const Shape output_size = part_of(given.shape(), 2);
  const Slides slides = given_slides(c, window);
  const std::int64_t images = product({x.size(0), sets});
  const Tensor offsets = reshape(given, joined(joined(joined({images}, window), {count}), output_size));
  std::vector<Neighbours> axes;
  for (std::int64_t i = 0; i < count; ++i) {
    const Tensor regular = along(arange(window[i]) * slides[i].dilation, i, 2 * count) +
                           along(arange(output_size[i]) * slides[i].stride - slides[i].before, count + i, 2 * count);
    axes.push_back(neighbours_at(sliced(offsets, 1 + count, i) + regular, x.size(2 + i), {}));
  }
  Tensor columns = sample_at(reshape(x, joined({images, x.size(1) / sets}, part_of(x.shape(), 2))), axes);
  if (c.has(4)) columns = columns * reshape(c[4], with_size(columns.shape(), 1, 1));
  const std::int64_t terms = numel(part_of(weight.shape(), 1));
  const Tensor sums = matmul(reshape(weight, {groups, weight.size(0) / groups, terms}),
                             reshape(columns, {x.size(0), groups, terms, numel(output_size)}));
  const Tensor result = reshape(sums, joined({x.size(0), weight.size(0)}, output_size));
  return (c.has(3) ? result + along(c[3], 1, x.ndim()) : result).to(x.dtype());
}

// Each bin is the mean of a grid of samples. Where the grids' sizes follow the regions', all get the largest, and the
// samples that are too many count for nothing.
Value run_roi_align(NodeContext& c) {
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
  std::vector<Neighbours> axes{{{images, ones({})}}};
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
    axes.push_back(neighbours_at(position, size, {.padding_mode = SamplePadding::Border}));
    for (Neighbour& tap : axes.back()) tap.weight = where(counts, tap.weight / maximum(samples, 1), 0);
  }
  return transpose(sum(sample_at(expand_dims(transpose(x, 0, 1), 0), axes), {-2, -1})[0], 0, 1).to(x.dtype());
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
