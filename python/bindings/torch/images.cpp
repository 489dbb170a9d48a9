// Convolution, pooling and resampling.
#include <frit/autograd.hpp>

#include "autocast.hpp"
#include "table.hpp"

namespace frit::aten {
namespace {

using MaybeInt = std::optional<Int>;
using MaybeReal = std::optional<double>;

// One number serves all axes.
Int along(const Shape& sizes, std::size_t axis) {
  require(sizes.size() == 1 || axis < sizes.size());
  return sizes[sizes.size() == 1 ? 0 : axis];
}

Size2d in_2d(const Shape& sizes) { return {along(sizes, 0), along(sizes, 1)}; }
Size3d in_3d(const Shape& sizes) { return {along(sizes, 0), along(sizes, 1), along(sizes, 2)}; }

struct Convolution {
  Tensor operator()(const Tensor& x, const Tensor& weight, const Tensor& bias) const {
    require(are_factors(x.dtype(), weight.dtype()) && (!bias.defined() || bias.dtype() == x.dtype()));
    if (weight.ndim() == 3 && is_transposed)
      return conv_transpose1d(x, weight, bias, {stride[0], padding[0], extra[0], groups, dilation[0]});
    if (weight.ndim() == 3) return conv1d(x, weight, bias, {stride[0], padding[0], dilation[0], groups});
    if (weight.ndim() == 4 && is_transposed)
      return conv_transpose2d(x, weight, bias, {in_2d(stride), in_2d(padding), in_2d(extra), groups, in_2d(dilation)});
    if (weight.ndim() == 4)
      return conv2d(x, weight, bias, {in_2d(stride), {along(padding, 0), along(padding, 1)}, in_2d(dilation), groups});
    require(weight.ndim() == 5 && x.ndim() == 5);
    const Conv3dOptions options{
        in_3d(stride), {along(padding, 0), along(padding, 1), along(padding, 2)}, in_3d(dilation), groups};
    if (!is_transposed) return conv3d(x, weight, bias, options);
    Shape shape{x.size(0), weight.size(1) * groups};
    Indices read{Slice{}, Slice{}};
    for (std::size_t axis = 0; axis < 3; ++axis) {
      shape.push_back((x.shape()[2 + axis] - 1) * along(stride, axis) - 2 * along(padding, axis) +
                      along(dilation, axis) * (weight.shape()[2 + axis] - 1) + along(extra, axis) + 1);
      read.emplace_back(Slice{0, x.shape()[2 + axis]});
    }
    const Tensor made = transposed([&](const Tensor& in) { return conv3d(in, weight, {}, options)[read]; }, shape, x);
    return bias.defined() ? made + reshape(bias, {-1, 1, 1, 1}) : made;
  }

  // The transpose of a linear function, with gradients of its own.
  static Tensor transposed(const std::function<Tensor(const Tensor&)>& function, const Shape& shape, const Tensor& x) {
    const GradMode recording(true);
    const Tensor blank = zeros(shape, {x.dtype(), x.device(), true});
    return grad(function(blank), blank, {.seeds = {x}, .create_graph = true});
  }

  Shape stride, padding, dilation;
  bool is_transposed;
  Shape extra;
  Int groups;
};

void add_convolutions(Table& table) {
  table.add("convolution",
            [](const Handle& x, const Handle& weight, const Handle& bias, const Shape& stride, const Shape& padding,
               const Shape& dilation, bool is_transposed, const Shape& extra, Int groups) {
              const Convolution convolve{stride, padding, dilation, is_transposed, extra, groups};
              return convolve(narrowed(x), narrowed(weight), narrowed(bias)).detach();
            });
  table.add("convolution_backward", [](const Tensor& gradient, const Handle& x, const Handle& weight, Ignored,
                                       const Shape& stride, const Shape& padding, const Shape& dilation,
                                       bool is_transposed, const Shape& extra, Int groups, const Mask& wanted) {
    const Convolution convolve{stride, padding, dilation, is_transposed, extra, groups};
    const Tensors operands{operand_in(x, gradient.dtype()), operand_in(weight, gradient.dtype())};
    Tensors unused;
    const Tensors found = detail::Pullback([&](const Tensors& in) { return Tensors{convolve(in[0], in[1], {})}; },
                                           operands, unused)({gradient}, wanted);
    std::vector<Int> all_but_channels{0};
    for (Int axis = 2; axis < gradient.ndim(); ++axis) all_but_channels.push_back(axis);
    return Tensors{gradient_for(x, found[0]), gradient_for(weight, found[1]),
                   wanted[2] ? gradient_for(weight, sum(gradient, all_but_channels)) : Tensor()};
  });
}

// The positions carry the derivative, so that they need not be widened to int64.
Results with_derivative(const Tensor& x, const std::function<ValuesAndIndices(const Tensor&)>& pool) {
  Tensors results;
  const auto pullback = std::make_shared<const detail::Pullback>(
      [&](const Tensors& in) {
        const auto [values, positions] = pool(in[0]);
        return Tensors{values, positions};
      },
      Tensors{x}, results);
  return {results[0],
          {results[1].shape(), int64, x.device(), [positions = results[1]] { return positions; }, pullback}};
}

template <Int axes>
Tensor spread_to_maxima(const Tensor& gradient, const Handle& x, const Handle& positions) {
  if (const auto pullback = positions.pullback()) return (*pullback)({gradient}, {true})[0];
  require(gradient.shape() == positions.shape);
  const Tensor blank = flatten(zeros(x.shape, x.options()), -axes);
  return reshape(
      scatter_reduce(blank, -1, flatten(positions.read(), -axes), flatten(gradient, -axes), ScatterReduction::Sum),
      x.shape);
}

using Pool = std::function<ValuesAndIndices(const Tensor&)>;

// Pools each plane of a volume, and then each column across the planes.
ValuesAndIndices maxima_in_volume(const Tensor& x, const Pool& pool_planes, const Pool& pool_columns) {
  require((x.ndim() == 4 || x.ndim() == 5) && x.size(-4) > 0);
  const auto [planes, in_plane] = pool_planes(flatten(x, 0, -4));
  const auto as_columns = [](const Tensor& all) { return expand_dims(flatten(all, 2), 1); };
  const auto [values, in_columns] = pool_columns(as_columns(planes));
  const Tensor within = gather(flatten(in_plane, 1), 1, flatten(in_columns, 1));
  const Tensor plane = floor_divide(flatten(in_columns, 1), planes.size(2) * planes.size(3));
  Shape shape(x.shape().begin(), x.shape().end() - 3);
  for (const Int size : {values.size(2), planes.size(2), planes.size(3)}) shape.push_back(size);
  return {reshape(values, shape), reshape(plane * (x.size(-2) * x.size(-1)) + within, shape)};
}

ValuesAndIndices max_pool3d(const Tensor& x, const Shape& window, const Shape& stride, const Shape& padding,
                            const Shape& dilation, bool rounds_up) {
  const Shape& step = stride.empty() ? window : stride;
  for (const Shape& sizes : {window, step, padding, dilation}) require(sizes.size() <= 3);
  const auto in_plane = [](const Shape& sizes) { return Size2d{along(sizes, 1), along(sizes, 2)}; };
  const auto across = [](const Shape& sizes, Int other) { return Size2d{along(sizes, 0), other}; };
  const MaxPool2dOptions of_planes{in_plane(step), in_plane(padding), in_plane(dilation), rounds_up};
  const MaxPool2dOptions of_columns{across(step, 1), across(padding, 0), across(dilation, 1), rounds_up};
  return maxima_in_volume(
      x, [&](const Tensor& in) { return max_pool2d_with_indices(in, in_plane(window), of_planes); },
      [&](const Tensor& in) { return max_pool2d_with_indices(in, across(window, 1), of_columns); });
}

template <Int axes>
Tensor unpooled(const Tensor& x, const Tensor& positions, const Shape& size) {
  require(positions.dtype() == int64 && positions.shape() == x.shape() && std::ssize(size) == axes);
  require(x.ndim() == axes + 1 || x.ndim() == axes + 2);
  require(std::all_of(x.shape().begin() + 1, x.shape().end(), [](Int length) { return length > 0; }));
  Shape shape = x.shape();
  std::ranges::copy(size, shape.end() - axes);
  const Tensor blank = flatten(zeros(shape, {x.dtype(), x.device()}), -axes);
  return reshape(scatter(blank, -1, from_start(flatten(positions, -axes)), flatten(x, -axes)), shape);
}

// Each window of an image as a column: [..., C, H, W] becomes [..., C * window, windows].
Tensor as_columns(const Tensor& x, const Shape& window, const Shape& dilation, const Shape& padding,
                  const Shape& stride) {
  require((x.ndim() == 3 || x.ndim() == 4) && x.size(-3) * x.size(-2) * x.size(-1) > 0);
  for (const Shape& sizes : {window, dilation, stride}) require(sizes.size() == 2 && sizes[0] > 0 && sizes[1] > 0);
  require(padding.size() == 2 && padding[0] >= 0 && padding[1] >= 0);
  std::vector<PadWidth> widths(x.shape().size() - 2);
  for (const Int width : padding) widths.push_back({width, width});
  Tensor windows = pad(x, widths);
  for (const std::size_t axis : {0, 1})
    windows = unfold(windows, -2, (window[axis] - 1) * dilation[axis] + 1, stride[axis]);
  windows = windows[{ellipsis, Slice{.step = dilation[0]}, Slice{.step = dilation[1]}}];
  return flatten(flatten(transpose(transpose(windows, -4, -2), -3, -1), -2), -4, -2);
}

Tensor from_columns(const Tensor& columns, const Shape& size, const Shape& window, const Shape& dilation,
                    const Shape& padding, const Shape& stride) {
  require((columns.ndim() == 2 || columns.ndim() == 3) && is_floating(columns.dtype()));
  require(size.size() == 2 && window.size() == 2 && window[0] > 0 && window[1] > 0);
  Shape shape(columns.shape().begin(), columns.shape().end() - 2);
  for (const Int length : {columns.size(-2) / (window[0] * window[1]), size[0], size[1]}) shape.push_back(length);
  const auto unfolded = [&](const Tensor& images) {
    Tensor made = as_columns(images, window, dilation, padding, stride);
    require(made.shape() == columns.shape());
    return made;
  };
  return gradient_of(unfolded, zeros(shape, {columns.dtype(), columns.device()}), columns);
}

template <int axes>
Tensor averaged(const Tensor& x, const Shape& window, const Shape& stride, const Shape& padding, bool rounds_up,
                bool counts_padding, MaybeInt divisor) {
  const Shape& step = stride.empty() ? window : stride;
  if constexpr (axes == 2) {
    return avg_pool2d(x, in_2d(window), {in_2d(step), in_2d(padding), rounds_up, counts_padding, divisor});
  } else {
    return avg_pool3d(x, in_3d(window), {in_3d(step), in_3d(padding), rounds_up, counts_padding, divisor});
  }
}

template <int axes>
Tensor averaged_backward(const Tensor& gradient, const Tensor& x, const Shape& window, const Shape& stride,
                         const Shape& padding, bool rounds_up, bool counts_padding, MaybeInt divisor) {
  return gradient_of(
      [&](const Tensor& in) { return averaged<axes>(in, window, stride, padding, rounds_up, counts_padding, divisor); },
      x, gradient);
}

void add_pooling(Table& table) {
  table.add("max_pool2d_with_indices", [](const Tensor& x, const Shape& window, const Shape& stride,
                                          const Shape& padding, const Shape& dilation, bool rounds_up) {
    const MaxPool2dOptions options{in_2d(stride.empty() ? window : stride), in_2d(padding), in_2d(dilation), rounds_up};
    return with_derivative(x, [&](const Tensor& in) { return max_pool2d_with_indices(in, in_2d(window), options); });
  });
  table.add("max_pool2d_with_indices_backward",
            [](const Tensor& gradient, const Handle& x, Ignored, Ignored, Ignored, Ignored, Ignored,
               const Handle& positions) { return spread_to_maxima<2>(gradient, x, positions); });
  table.add("adaptive_max_pool2d", [](const Tensor& x, const Shape& size) {
    return with_derivative(x, [&](const Tensor& in) { return adaptive_max_pool2d_with_indices(in, in_2d(size)); });
  });
  table.add("adaptive_max_pool2d_backward", spread_to_maxima<2>);
  table.add("max_pool3d_with_indices", max_pool3d);
  table.add("max_pool3d_with_indices_backward",
            [](const Tensor& gradient, const Handle& x, Ignored, Ignored, Ignored, Ignored, Ignored,
               const Handle& positions) { return spread_to_maxima<3>(gradient, x, positions); });
  table.add("adaptive_max_pool3d", [](const Tensor& x, const Shape& size) {
    require(size.size() == 3);
    return maxima_in_volume(
        x, [&](const Tensor& in) { return adaptive_max_pool2d_with_indices(in, {size[1], size[2]}); },
        [&](const Tensor& in) { return adaptive_max_pool2d_with_indices(in, {size[0], in.size(-1)}); });
  });
  table.add("adaptive_max_pool3d_backward", spread_to_maxima<3>);
  table.add("fractional_max_pool2d_backward",
            [](const Tensor& gradient, const Handle& x, Ignored, Ignored, const Handle& positions) {
              return spread_to_maxima<2>(gradient, x, positions);
            });
  table.add("fractional_max_pool3d_backward",
            [](const Tensor& gradient, const Handle& x, Ignored, Ignored, const Handle& positions) {
              return spread_to_maxima<3>(gradient, x, positions);
            });
  table.add("max_unpool2d", unpooled<2>);
  table.add("max_unpool3d", unpooled<3>);
  table.add("avg_pool2d", averaged<2>);
  table.add("avg_pool3d", averaged<3>);
  table.add("avg_pool2d_backward", averaged_backward<2>);
  table.add("avg_pool3d_backward", averaged_backward<3>);
  table.add("_adaptive_avg_pool2d",
            [](const Tensor& x, const Shape& size) { return adaptive_avg_pool2d(x, in_2d(size)); });
  table.add("_adaptive_avg_pool3d",
            [](const Tensor& x, const Shape& size) { return adaptive_avg_pool3d(x, in_3d(size)); });
  table.add("_adaptive_avg_pool2d_backward", [](const Tensor& gradient, const Tensor& x) {
    const Size2d size{gradient.size(-2), gradient.size(-1)};
    return gradient_of([&](const Tensor& in) { return adaptive_avg_pool2d(in, size); }, x, gradient);
  });
  table.add("_adaptive_avg_pool3d_backward", [](const Tensor& gradient, const Tensor& x) {
    const Size3d size{gradient.size(-3), gradient.size(-2), gradient.size(-1)};
    return gradient_of([&](const Tensor& in) { return adaptive_avg_pool3d(in, size); }, x, gradient);
  });
}

// ATen gives the size, and also the factors if the positions are to follow those.
Tensor resized(const Tensor& x, InterpolateOptions options, const Shape& size,
               std::initializer_list<MaybeReal> factors) {
  require(x.shape().size() == size.size() + 2);
  for (const MaybeReal& factor : factors) {
    if (factor && !options.align_corners) options.scale_factor.push_back(*factor);
  }
  if (options.scale_factor.empty()) options.size = size;
  Tensor result = interpolate(x, options);
  require(std::equal(size.begin(), size.end(), result.shape().begin() + 2));
  return result;
}

template <InterpolateMode mode, bool is_antialiased, class... Factors>
void add_resizing(Table& table, const std::string& name) {
  static constexpr auto forward = [](const Tensor& x, const Shape& size, bool aligns, Factors... factors) {
    return resized(x, {.mode = mode, .align_corners = aligns, .antialias = is_antialiased}, size, {factors...});
  };
  static constexpr auto backward = [](const Tensor& gradient, const Shape& size, const Shape& shape, bool aligns,
                                      Factors... factors) {
    return gradient_of([&](const Tensor& in) { return forward(in, size, aligns, factors...); },
                       zeros(shape, {gradient.dtype(), gradient.device()}), gradient);
  };
  if constexpr (mode == InterpolateMode::Nearest || mode == InterpolateMode::NearestExact) {
    table.add(name, [](const Tensor& x, const Shape& size, Factors... factors) {
      return forward(x, size, false, factors...);
    });
    table.add(name + "_backward",
              [](const Tensor& gradient, const Shape& size, const Shape& shape, Factors... factors) {
                return backward(gradient, size, shape, false, factors...);
              });
  } else {
    table.add(name, forward);
    table.add(name + "_backward", backward);
  }
}

Tensor sampled(const Tensor& x, const Tensor& grid, Int mode, Int padding, bool aligns) {
  require(mode >= 0 && mode <= 2 && padding >= 0 && padding <= 2 && x.dtype() == grid.dtype());
  return grid_sample(x, grid, {static_cast<SampleMode>(mode), static_cast<SamplePadding>(padding), aligns});
}

}  // namespace

void add_images(Table& table) {
  table.add("grid_sampler_2d grid_sampler_3d", sampled);
  table.add("grid_sampler_2d_backward grid_sampler_3d_backward", [](const Tensor& gradient, const Tensor& x,
                                                                    const Tensor& grid, Int mode, Int padding,
                                                                    bool aligns, const Mask& wanted) {
    Tensors unused;
    const auto sample = [&](const Tensors& in) { return Tensors{sampled(in[0], in[1], mode, padding, aligns)}; };
    Tensors found = detail::Pullback(sample, {x, grid}, unused)({gradient}, wanted);
    if (!found[1].defined()) found[1] = zeros_like(grid);
    return found;
  });
  table.add("im2col",
            [](const Tensor& x, const Shape& window, const Shape& dilation, const Shape& padding, const Shape& stride) {
              return detail::copied(as_columns(x, window, dilation, padding, stride));
            });
  table.add("col2im", from_columns);
  table.strides = Strides::LikeImages;
  add_convolutions(table);
  add_pooling(table);
  using enum InterpolateMode;
  add_resizing<Nearest, false, MaybeReal>(table, "upsample_nearest1d");
  add_resizing<Nearest, false, MaybeReal, MaybeReal>(table, "upsample_nearest2d");
  add_resizing<Nearest, false, MaybeReal, MaybeReal, MaybeReal>(table, "upsample_nearest3d");
  add_resizing<NearestExact, false, MaybeReal>(table, "_upsample_nearest_exact1d");
  add_resizing<NearestExact, false, MaybeReal, MaybeReal>(table, "_upsample_nearest_exact2d");
  add_resizing<NearestExact, false, MaybeReal, MaybeReal, MaybeReal>(table, "_upsample_nearest_exact3d");
  add_resizing<Linear, false, MaybeReal>(table, "upsample_linear1d");
  add_resizing<Bilinear, false, MaybeReal, MaybeReal>(table, "upsample_bilinear2d");
  add_resizing<Bilinear, true, MaybeReal, MaybeReal>(table, "_upsample_bilinear2d_aa");
  add_resizing<Bicubic, false, MaybeReal, MaybeReal>(table, "upsample_bicubic2d");
  add_resizing<Bicubic, true, MaybeReal, MaybeReal>(table, "_upsample_bicubic2d_aa");
  add_resizing<Trilinear, false, MaybeReal, MaybeReal, MaybeReal>(table, "upsample_trilinear3d");
}

}  // namespace frit::aten
