// Hands the three passes of a convolution to a back end's kernel or library, or makes them a product and a reduction.
#include <algorithm>

#include "core/dtype.hpp"
#include "plan/builder.hpp"

namespace frit::plan {

using kernel::Convolution;
using kernel::HeavyStyle;
using kernel::Prim;

namespace {

bool lacks_tensor_cores(const Convolution& conv, DType dtype) { return dtype == float32 && !conv.tf32; }

// cuDNN's float32 kernels never split a sum, so with few results they leave most of the GPU idle.
bool beats_library(const Convolution& conv, DType dtype) {
  constexpr std::int64_t most_results = 1 << 20;
  return conv.pass == Convolution::Pass::Forward && lacks_tensor_cores(conv, dtype) && conv.groups == 1 &&
         numel(conv.output) <= most_results;
}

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

}  // namespace

Value Builder::convolution(const Convolution& conv, const Value& a, const Value& b) {
  if (is_float8(a.dtype) || (a.dtype == bfloat16 && !limits_.libraries_have_bfloat16))
    return convolution(conv, cast(a, float32), cast(b, float32));
  const DType dtype = widened(a.dtype);
  if (dtype != float32 || numel(a.shape) == 0 || numel(b.shape) == 0) return convolution_by_reduction(conv, a, b);
  // The generated kernel has 32-bit positions.
  const auto is_short = [&](const Value& value) {
    return value.source != Value::Source::Storage || out_.storages[value.id].bytes <= INT32_MAX;
  };
  if (limits_.heavy == HeavyStyle::Library && !(beats_library(conv, a.dtype) && is_short(a) && is_short(b))) {
    const bool splits = lacks_tensor_cores(conv, a.dtype) && conv.groups == 1 && splits_by_stride(conv);
    return splits ? gradient_by_stride(*this, conv, a, b) : convolution_by_library(conv, a, b);
  }
  const bool generated = limits_.heavy != HeavyStyle::Wide;
  if (generated && splits_by_stride(conv)) return gradient_by_stride(*this, conv, a, b);
  const auto layout = [&](const Shape& shape, bool is_image) {
    return is_image && !generated ? kernel::channels_last_strides(shape) : dense_strides(shape);
  };
  const auto prepare = [&](const Value& value, bool is_image) {
    if (generated && is_image) return stored(value);
    return stored_as(value, generated ? value.dtype : dtype, layout(value.shape, is_image));
  };
  const bool of_weight = conv.pass == Convolution::Pass::WeightGradient;
  return heavy({.op = conv, .shape = conv.result(), .strides = layout(conv.result(), !of_weight)},
               {prepare(a, true), prepare(b, of_weight)}, {&dtype, 1})[0];
}

Value Builder::convolution_by_library(Convolution conv, Value a, Value b) {
  // Tensor cores want the channels innermost, and the other kernels outermost.
  const bool channels_last = !lacks_tensor_cores(conv, a.dtype);
  const auto layout = [&](const Shape& shape) {
    return channels_last ? kernel::channels_last_strides(shape) : dense_strides(shape);
  };
  // What one side has more of than the other becomes part of the image.
  const Shape image = conv.input;
  kernel::Window::Pair shift{};
  for (std::size_t i = 0; i < 2; ++i) {
    kernel::Window& window = conv.window;
    const std::int64_t both = std::min({window.pad_before[i], window.pad_after[i], window.span(i) - 1});
    shift[i] = window.pad_before[i] - both;
    conv.input[2 + i] += shift[i] + window.pad_after[i] - both;
    window.pad_before[i] = window.pad_after[i] = both;
  }
  const Strides padded = layout(conv.input);
  const kernel::Offset corner{.constant = shift[0] * padded[2] + shift[1] * padded[3]};
  const bool of_input = conv.pass == Convolution::Pass::InputGradient;
  if (conv.input != image && !of_input) {
    Value& source = conv.pass == Convolution::Pass::Forward ? a : b;
    const Value canvas = copy(full(conv.input, 0, source.dtype), source.dtype, padded);
    write(canvas, source, padded, corner);
    source = canvas;
  }
  // Without tensor cores, cuDNN's forward kernels are nearly twice as fast as those for this gradient.
  if (of_input && !channels_last && conv.window.stride == kernel::Window::Pair{1, 1}) {
    const std::int64_t filters = conv.weight[0] / conv.groups;
    const Strides dense = dense_strides(conv.weight);
    const Value turned = strided(b, {conv.groups, conv.weight[1], filters, dense[1]},
                                 {filters * dense[0], dense[1], dense[0], -1}, {.constant = dense[1] - 1});
    conv.pass = Convolution::Pass::Forward;
    conv.weight = {conv.input[1], filters, conv.weight[2], conv.weight[3]};
    b = reshape(clone(turned), conv.weight);
    std::swap(conv.input, conv.output);
    for (std::size_t i = 0; i < 2; ++i)
      conv.window.pad_before[i] = conv.window.pad_after[i] = conv.window.span(i) - 1 - conv.window.pad_before[i];
  }
  const auto prepare = [&](const Value& value) {
    return value.offset.is_aligned() ? stored_as(value, value.dtype, layout(value.shape))
                                     : copy(value, value.dtype, layout(value.shape));
  };
  Value result = bare(conv, {prepare(a), prepare(b)}, {allocate(conv.result(), a.dtype, layout(conv.result()))})[0];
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
