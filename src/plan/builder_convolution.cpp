// Hands the three passes of a convolution to a back end's kernel or library, or else multiplies and reduces.
#include <algorithm>

#include "core/dtype.hpp"
#include "plan/builder.hpp"

namespace frit::plan {

using kernel::Convolution;
using kernel::Prim;

namespace {

// Whether the taps of an input gradient fall into equal sets, one for each pixel within a stride.
bool splits_by_stride(const Convolution& conv) {
  const kernel::Window& window = conv.window;
  return conv.pass == Convolution::Pass::InputGradient && window.stride[0] * window.stride[1] > 1 &&
         window.dilation == kernel::Window::Pair{1, 1} && window.size[0] % window.stride[0] == 0 &&
         window.size[1] % window.stride[1] == 0;
}

// Most taps of a strided gradient meet no pixel. A forward pass that makes each set of taps a channel skips those.
Value gradient_by_stride(Builder& builder, const Convolution& conv, const Value& gradient, const Value& weight) {
  const kernel::Window::Pair stride = conv.window.stride;
  const std::int64_t filters = conv.weight[0] / conv.groups;
  const std::int64_t channels = conv.input[1] * stride[0] * stride[1];
  Convolution forward{.input = conv.output,
                      .weight = {channels, filters},
                      .output = {conv.input[0], channels},
                      .groups = conv.groups,
                      .window = {.stride = {1, 1}, .dilation = {1, 1}},
                      .tf32 = conv.tf32};
  for (std::size_t i = 0; i < 2; ++i) {
    const std::int64_t taps = forward.window.size[i] = conv.window.size[i] / stride[i];
    const std::int64_t places = ceil_div(conv.input[2 + i] + conv.window.pad_before[i], stride[i]);
    forward.window.pad_before[i] = taps - 1;
    forward.window.pad_after[i] = std::max<std::int64_t>(places - conv.output[2 + i], 0);
    forward.weight.push_back(taps);
    forward.output.push_back(conv.output[2 + i] + forward.window.pad_after[i]);
  }
  const Strides dense = dense_strides(conv.weight);
  const Value turned = builder.strided(
      weight, {conv.groups, conv.weight[1], stride[0], stride[1], filters, forward.weight[2], forward.weight[3]},
      {filters * dense[0], dense[1], dense[2], 1, dense[0], -stride[0] * dense[2], -stride[1]},
      {.constant = (conv.weight[2] - stride[0]) * dense[2] + conv.weight[3] - stride[1]});
  const Shape& made = forward.output;
  const Value planes = builder.convolution(forward, gradient, builder.reshape(builder.clone(turned), forward.weight));
  const Value pixels = permute(
      builder.reshape(planes, {made[0], conv.input[1], stride[0], stride[1], made[2], made[3]}), {0, 1, 4, 2, 5, 3});
  Value result = builder.reshape(pixels, {made[0], conv.input[1], made[2] * stride[0], made[3] * stride[1]});
  result.shape = conv.input;
  for (std::size_t i = 0; i < 2; ++i) result.offset.constant += conv.window.pad_before[i] * result.strides[2 + i];
  return result;
}

// With stride 1, an input gradient is a forward pass over the flipped filters. Returns those.
Value flip_filters(Builder& builder, Convolution& conv, const Value& weight) {
  const std::int64_t filters = conv.weight[0] / conv.groups;
  const Strides dense = dense_strides(conv.weight);
  const Value flipped = builder.strided(weight, {conv.groups, conv.weight[1], filters, dense[1]},
                                        {filters * dense[0], dense[1], dense[0], -1}, {.constant = dense[1] - 1});
  conv.pass = Convolution::Pass::Forward;
  conv.weight = {conv.input[1], filters, conv.weight[2], conv.weight[3]};
  std::swap(conv.input, conv.output);
  for (std::size_t i = 0; i < 2; ++i) {
    conv.window.pad_before[i] = conv.window.span(i) - 1 - conv.window.pad_before[i];
    conv.window.pad_after[i] = conv.window.span(i) - 1 - conv.window.pad_after[i];
  }
  return builder.reshape(builder.clone(flipped), conv.weight);
}

// A vision transformer's first layer cuts an image into patches. With so few channels, libraries are slow at that.
bool is_patch_embedding(const Convolution& conv) {
  const kernel::Window& window = conv.window;
  constexpr kernel::Window::Pair none{0, 0};
  return conv.pass != Convolution::Pass::InputGradient && conv.groups == 1 && conv.input[1] < 8 &&
         conv.input[1] * window.size[0] * window.size[1] >= 48 && window.stride == window.size &&
         window.dilation == kernel::Window::Pair{1, 1} && window.pad_before == none && window.pad_after == none;
}

Value patch_embedding(Builder& builder, const Convolution& conv, const Value& a, const Value& b) {
  const bool is_forward = conv.pass == Convolution::Pass::Forward;
  const Shape& made = conv.output;
  const std::int64_t patches = made[0] * made[2] * made[3];
  const std::int64_t depth = numel(conv.weight) / made[1];
  const Strides dense = dense_strides(conv.input);
  const Value cut =
      builder.strided(is_forward ? a : b, {made[0], made[2], made[3], conv.input[1], conv.weight[2], conv.weight[3]},
                      {dense[0], conv.weight[2] * dense[2], conv.weight[3], dense[1], dense[2], 1});
  const Value rows = builder.reshape(cut, {patches, depth});
  if (!is_forward) {
    const Value gradient = builder.reshape(permute(a, {0, 2, 3, 1}), {patches, made[1]});
    return builder.reshape(builder.matmul(permute(gradient, {1, 0}), rows, {}, conv.tf32), conv.weight);
  }
  const Value product = builder.matmul(rows, permute(builder.reshape(b, {made[1], depth}), {1, 0}), {}, conv.tf32);
  return permute(builder.reshape(product, {made[0], made[2], made[3], made[1]}), {0, 3, 1, 2});
}

bool is_pointwise(const Convolution& conv) {
  constexpr kernel::Window::Pair one{1, 1};
  return conv.pass != Convolution::Pass::WeightGradient && conv.groups == 1 && conv.input[1] % 8 == 0 &&
         conv.output[1] % 8 == 0 && conv.window == kernel::Window{one, one, conv.window.dilation, {}, {}};
}

// A matmul whose rows are the pixels of a channels-last image.
Value pointwise(Builder& builder, const Convolution& conv, const Value& image, const Value& weight) {
  const Shape& made = conv.result();
  const Value rows = builder.reshape(permute(image, {0, 2, 3, 1}), {numel(made) / made[1], image.shape[1]});
  Value filters = builder.reshape(weight, {conv.weight[0], conv.weight[1]});
  if (conv.pass == Convolution::Pass::Forward) filters = permute(filters, {1, 0});
  const Value product = builder.matmul(rows, filters, {}, conv.tf32);
  return permute(builder.reshape(product, {made[0], made[2], made[3], made[1]}), {0, 3, 1, 2});
}

// What one side has more of than the other becomes part of the image. Returns where the old image starts in the new.
kernel::Window::Pair make_padding_symmetric(Convolution& conv) {
  kernel::Window& window = conv.window;
  kernel::Window::Pair corner{};
  for (std::size_t i = 0; i < 2; ++i) {
    const std::int64_t both = std::min({window.pad_before[i], window.pad_after[i], window.span(i) - 1});
    corner[i] = window.pad_before[i] - both;
    conv.input[2 + i] += corner[i] + window.pad_after[i] - both;
    window.pad_before[i] = window.pad_after[i] = both;
  }
  return corner;
}

}  // namespace

Value Builder::convolution(const Convolution& conv, const Value& a, const Value& b) {
  if (is_float8(a.dtype)) return convolution(conv, cast(a, float32), cast(b, float32));
  const auto bytes_of = [&](const Value& value) {
    return value.source == Value::Source::Storage ? out_.storages[value.id].bytes : 0;
  };
  const bool may_have_kernel = widened(a.dtype) == float32 && numel(a.shape) > 0 && numel(b.shape) > 0;
  const auto support =
      may_have_kernel ? capabilities_.convolution(conv, a.dtype, std::max(bytes_of(a), bytes_of(b))) : std::nullopt;
  if (!support) return convolution_by_reduction(conv, a, b);
  if (is_patch_embedding(conv)) return patch_embedding(*this, conv, a, b);
  if (support->prefers_matmul && is_pointwise(conv)) return pointwise(*this, conv, conformed(a, support->image), b);
  if (support->splits_stride_phases && splits_by_stride(conv)) return gradient_by_stride(*this, conv, a, b);
  return convolution_kernel(conv, *support, a, b);
}

Value Builder::convolution_kernel(Convolution conv, const kernel::ConvolutionSupport& support, Value a, Value b) {
  const bool of_input = conv.pass == Convolution::Pass::InputGradient;
  const bool of_weight = conv.pass == Convolution::Pass::WeightGradient;
  const Shape image = conv.input;
  const kernel::Window::Pair shift =
      support.needs_symmetric_padding ? make_padding_symmetric(conv) : kernel::Window::Pair{};
  const Strides padded = strides_for(support.image.order, conv.input);
  const kernel::Offset corner{.constant = shift[0] * padded[2] + shift[1] * padded[3]};
  if (conv.input != image && !of_input) {
    Value& source = of_weight ? b : a;
    const Value canvas = copy(full(conv.input, 0, source.dtype), support.image.dtype, padded);
    write(canvas, source, padded, corner);
    source = canvas;
  }
  if (of_input && support.flips_filters && conv.window.stride == kernel::Window::Pair{1, 1})
    b = flip_filters(*this, conv, b);
  Values inputs{conformed(a, support.image), conformed(b, of_weight ? support.image : support.filter)};
  const Shape& shape = conv.result();
  const Strides strides = strides_for((of_weight ? support.filter : support.image).order, shape);
  Value result = support.fuses_epilogue
                     ? heavy({.op = conv, .shape = shape, .strides = strides}, inputs, std::array{float32})[0]
                     : library_kernel(conv, inputs, {allocate(shape, support.image.dtype, strides)})[0];
  // Among channels-last images, an epilogue would read its other operands across their grain.
  if (capabilities_.keeps_channels_last && support.fuses_epilogue && support.image.order == kernel::Order::Dense &&
      !of_weight)
    close_kernel(result = cast(result, support.image.dtype));
  if (of_input) {
    result.shape = image;
    result.offset = corner;
  }
  return result;
}

// Every pass is a sum over some axes of [batch, group, filter, channel, y, x, tap y, tap x].
Value Builder::convolution_by_reduction(const Convolution& conv, const Value& a, const Value& b) {
  static const kernel::Formula product(Prim::Multiply);
  const kernel::Window& window = conv.window;
  const std::int64_t batch = conv.input[0];
  const std::int64_t filters = conv.weight[0] / conv.groups;
  const std::int64_t channels = conv.weight[1];
  const bool of_input = conv.pass == Convolution::Pass::InputGradient;
  const bool of_weight = conv.pass == Convolution::Pass::WeightGradient;

  // The image that the window slides over: the padded input, or the output gradient spread out by the stride.
  const Value& image = of_weight ? b : a;
  Shape padded = image.shape;
  for (std::size_t i = 0; i < 2; ++i) {
    padded[2 + i] =
        conv.input[2 + i] + window.pad_before[i] + window.pad_after[i] + (of_input ? window.span(i) - 1 : 0);
  }
  const Strides dense = dense_strides(padded);
  Strides placed = dense;
  std::int64_t placed_at = 0;
  const Shape& points = of_input ? conv.input : conv.output;
  const Shape shape{batch,     conv.groups, of_input ? filters : 1, of_input ? 1 : channels,
                    points[2], points[3],   window.size[0],         window.size[1]};
  Strides strides{dense[0], dense[1] * shape[2] * shape[3], dense[1], dense[1], 0, 0, 0, 0};
  std::int64_t first = 0;
  for (std::size_t i = 0; i < 2; ++i) {
    const std::int64_t unit = dense[2 + i];
    placed[2 + i] *= of_input ? window.stride[i] : 1;
    placed_at += unit * (of_input ? window.span(i) - 1 : window.pad_before[i]);
    strides[4 + i] = unit * (of_input ? 1 : window.stride[i]);
    strides[6 + i] = unit * (of_input ? -window.dilation[i] : window.dilation[i]);
    first += of_input ? unit * (window.pad_before[i] + window.span(i) - 1) : 0;
  }
  const Value canvas = clone(full(padded, 0, image.dtype));
  write(canvas, image, placed, {.constant = placed_at});
  const Value patches = strided(canvas, shape, strides, {.constant = first});

  const Value other = of_weight ? reshape(a, {batch, conv.groups, filters, 1, points[2], points[3], 1, 1})
                                : reshape(b, {1, conv.groups, filters, channels, 1, 1, window.size[0], window.size[1]});
  const AxisMask taps = axis_bit(6) | axis_bit(7);
  const AxisMask summed = of_weight ? axis_bit(0) | axis_bit(4) | axis_bit(5) : axis_bit(of_input ? 2 : 3) | taps;
  return reshape(reduce(Prim::Add, summed, product, widened(a.dtype), {patches, other}), conv.result());
}

}  // namespace frit::plan
