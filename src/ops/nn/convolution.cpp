#include <algorithm>

#include "core/settings.hpp"
#include "ops/nn/window.hpp"
#include "ops/recording/autocast.hpp"
#include "ops/recording/axes.hpp"
#include "ops/recording/operation_with.hpp"
#include "ops/recording/tracer.hpp"

namespace frit {
namespace {

using autograd::if_needed_by;
using kernel::Convolution;
using Pass = Convolution::Pass;
using namespace ops;

struct PassAttributes {
  Slides slides;
  std::int64_t groups;
  bool tf32;
};

using PassOp = OperationWith<PassAttributes>;

// A third input is a bias.
template <Pass pass>
Values lower_pass(Builder& builder, const Call& call, const PassAttributes& attributes) {
  static const kernel::Formula sum(kernel::Prim::Add);
  const Value a = builder.cast(call.inputs[0], call.dtype);
  const Value b = builder.cast(call.inputs[1], call.dtype);
  Convolution conv{.pass = pass,
                   .input = a.shape,
                   .weight = b.shape,
                   .output = a.shape,
                   .groups = attributes.groups,
                   .window = window_of(attributes.slides),
                   .tf32 = attributes.tf32};
  if (pass == Pass::Forward) conv.output = call.shape;
  if (pass == Pass::InputGradient) conv.input = call.shape;
  if (pass == Pass::WeightGradient) conv.input = std::exchange(conv.weight, call.shape);
  const Value result = builder.convolution(conv, a, b);
  if (call.inputs.size() == 2) return {result};
  return {builder.map(sum, call.dtype, {result, call.inputs[2]})};
}

constexpr PassOp forward_op{{"conv2d"}, lower_pass<Pass::Forward>};
constexpr PassOp transposed_op{{"conv_transpose2d"}, lower_pass<Pass::InputGradient>};
constexpr PassOp input_gradient{{"conv2d input gradient"}, lower_pass<Pass::InputGradient>};
constexpr PassOp weight_gradient{{"conv2d weight gradient"}, lower_pass<Pass::WeightGradient>};

constexpr Op conv{.name = "conv", .autocast = AutocastClass::Narrow, .traced_as = TracedAs::Conv};
constexpr Op conv_transpose{
    .name = "conv_transpose", .autocast = AutocastClass::Narrow, .traced_as = TracedAs::ConvTranspose};

// The three passes are the partial derivatives of one trilinear form, so each one's gradients are the other two.
Tensor gradient_pass(const PassOp& op, const Tensor& a, const Tensor& b, const Shape& shape,
                     const PassAttributes& attributes) {
  const Tensor result = Record(op, shape, result_type(a.dtype(), b.dtype()), attributes).inputs({a, b}).submit();
  return autograd::differentiable(
      op.name, result, {a, b}, {a, b}, [&op, attributes](const autograd::Backward& backward) {
        const Tensor& g = backward.grad;
        const Tensor& other = backward.saved[1 - backward.input];
        const auto pass = [&](const PassOp& next, const Tensor& first, const Tensor& second) {
          return gradient_pass(next, first, second, backward.input_shape, attributes);
        };
        if (&op == &forward_op) return pass(backward.input == 0 ? input_gradient : weight_gradient, g, other);
        if (backward.input == 1) return pass(&op == &input_gradient ? weight_gradient : input_gradient, other, g);
        return &op == &input_gradient ? pass(forward_op, g, other) : pass(forward_op, other, g);
      });
}

// The forward pass of a convolution, or of a transposed one, on a batch of images.
Tensor convolve(const PassOp& op, const Tensor& x, const Tensor& weight, const Tensor& bias, const Shape& shape,
                const Slides& slides, std::int64_t groups) {
  const PassAttributes attributes{slides, groups, settings().tf32_convolution};
  const Tensor planes = bias.defined() ? reshape(bias, {shape[1], 1, 1}) : bias;
  Record record(op, shape, result_type(result_type(x.dtype(), weight.dtype()), bias.defined() ? bias.dtype() : bool_),
                attributes);
  record.inputs({x, weight});
  if (bias.defined()) record.input(planes);
  return autograd::differentiable(
      op.name, record.submit(), {x, weight, planes}, {if_needed_by(x, weight), if_needed_by(weight, x)},
      [attributes, transposed = &op == &transposed_op](const autograd::Backward& backward) {
        const Tensor& g = backward.grad;
        if (backward.input == 2) return g;
        const Tensor& other = backward.saved[backward.input];
        const Shape& wanted = backward.input_shape;
        if (backward.input == 0)
          return gradient_pass(transposed ? forward_op : input_gradient, g, other, wanted, attributes);
        return gradient_pass(weight_gradient, transposed ? other : g, transposed ? g : other, wanted, attributes);
      });
}

// The operands of any convolution: checked, and cast if autocast is on.
struct Operands {
  Operands(std::string_view op, std::size_t axes, const Tensor& signals, const Tensor& filters, const Tensor& shifts,
           std::int64_t groups, bool transposed) {
    check_signals(op, signals, axes);
    require_floating(op, filters);
    if (filters.shape().size() != axes + 2) {
      fail<ShapeError>(op, ": needs filters ", transposed ? "[in, out / groups" : "[out, in / groups",
                       std::array{", length]", ", height, width]", ", depth, height, width]"}[axes - 1], ", not shape ",
                       filters.shape());
    }
    if (groups < 1 || filters.size(0) % groups != 0)
      fail<ValueError>(op, ": ", groups, " groups do not divide ", filters.size(0), " filters");
    channel_axis = signals.shape().size() - axes - 1;
    const std::int64_t channels = signals.shape()[channel_axis];
    const std::int64_t taken = transposed ? filters.size(0) / groups : filters.size(1);
    if (channels % groups != 0 || channels / groups != taken) {
      fail<ShapeError>(op, ": inputs of shape ", signals.shape(), " have ", channels,
                       " channels, but filters of shape ", filters.shape(), " take ", taken, " for each of ", groups,
                       groups == 1 ? " group" : " groups");
    }
    out_channels = transposed ? filters.size(1) * groups : filters.size(0);
    if (shifts.defined() && shifts.shape() != Shape{out_channels})
      fail<ShapeError>(op, ": a bias of shape ", shifts.shape(), " does not fit ", out_channels, " filters");
    const Op& kind = transposed ? conv_transpose : conv;
    x = autocast(kind, signals);
    weight = autocast(kind, filters);
    bias = autocast(kind, shifts);
  }

  [[nodiscard]] TracedCall traced_with(const tracing::ConvAttributes& attributes) const {
    return {{x, weight, bias}, attributes};
  }

  Tensor x, weight, bias;
  std::size_t channel_axis = 0;
  std::int64_t out_channels = 0;
};

// Moves the padding of the first `count` slides into `x`.
Tensor padded(const Tensor& x, Slides& slides, std::size_t count, PadMode mode) {
  std::vector<PadWidth> widths(x.shape().size());
  bool any = false;
  for (std::size_t i = 0; i < count; ++i) {
    any = any || slides[i].before + slides[i].after > 0;
    widths[widths.size() - slides.size() + i] = {std::exchange(slides[i].before, 0), std::exchange(slides[i].after, 0)};
  }
  return any ? pad(x, widths, {mode}) : x;
}

// Each plane of the result is an image whose channels are those of the planes under the window.
Tensor convolve_volumes(const Operands& in, Slides slides, std::int64_t groups) {
  const Tensor volumes = in.x.ndim() == 4 ? expand_dims(in.x, 0) : in.x;
  const Tensor planes = transpose(padded(volumes, slides, 1, PadMode::Constant), 1, 2);
  const Slide depth = slides[0];
  const std::int64_t places = depth.places(planes.size(1));
  Tensors taps;
  for (std::int64_t first = 0; first < depth.span(); first += depth.dilation)
    taps.push_back(planes[{Slice{}, Slice{first, first + (places - 1) * depth.stride + 1, depth.stride}}]);
  const Tensor images = flatten(flatten(stack(taps, 3), 2, 3), 0, 1);
  slides.erase(slides.begin());
  Shape shape = with_size(slid_shape("conv3d", images.shape(), slides), 1, in.out_channels);
  const Tensor result = convolve(forward_op, images, flatten(in.weight, 1, 2), in.bias, shape, slides, groups);
  return transpose(reshape(result, {volumes.size(0), places, shape[1], shape[2], shape[3]}), 1, 2);
}

template <std::size_t axes, class Size>
Tensor correlate(std::string_view op, const Tensor& x, const Tensor& weight, const Tensor& bias,
                 const ConvOptions<axes, Size>& options) {
  Operands in(op, axes, x, weight, bias, options.groups, false);
  const Autocast off(std::nullopt);
  Slides slides;
  for (std::size_t i = 0; i < axes; ++i) {
    const auto [before, after] = options.padding.sides[i];
    slides.push_back(
        {weight.shape()[2 + i], sizes_of(options.stride)[i], sizes_of(options.dilation)[i], before, after});
  }
  check_slides(op, slides);
  for (std::size_t i = 0; i < axes && options.padding.same; ++i) {
    const std::int64_t length = x.shape()[in.channel_axis + 1 + i];
    const std::int64_t reach = (ceil_div(length, slides[i].stride) - 1) * slides[i].stride + slides[i].span();
    const std::int64_t missing = std::max<std::int64_t>(reach - length, 0);
    slides[i].before = missing / 2;
    slides[i].after = missing - missing / 2;
  }
  const Shape shape = with_size(slid_shape(op, x.shape(), slides), in.channel_axis, in.out_channels);
  if (options.padding_mode != PadMode::Constant) in.x = padded(in.x, slides, axes, options.padding_mode);
  return traced(
      conv, [&] { return in.traced_with({slides, options.groups}); },
      [&] {
        if (axes == 3) return reshape(convolve_volumes(in, slides, options.groups), shape);
        const Tensor images = as_images(in.x, axes);
        const Shape made = with_size(slid_shape(op, images.shape(), slides), 1, in.out_channels);
        return reshape(convolve(forward_op, images, as_images(in.weight, axes), in.bias, made, slides, options.groups),
                       shape);
      });
}

template <class Size>
Tensor correlate_transposed(std::string_view op, const Tensor& x, const Tensor& weight, const Tensor& bias,
                            const ConvTransposeOptions<Size>& options) {
  const Shape extra = sizes_of(options.output_padding);
  const std::size_t axes = extra.size();
  const Operands in(op, axes, x, weight, bias, options.groups, true);
  const Autocast off(std::nullopt);
  Slides slides;
  for (std::size_t i = 0; i < axes; ++i) {
    const std::int64_t cut = sizes_of(options.padding)[i];
    slides.push_back({weight.shape()[2 + i], sizes_of(options.stride)[i], sizes_of(options.dilation)[i], cut, cut});
  }
  check_slides(op, slides);
  return traced(
      conv_transpose, [&] { return in.traced_with({slides, options.groups, extra}); },
      [&] {
        const Tensor images = as_images(in.x, axes);
        Shape shape = with_size(x.shape(), in.channel_axis, in.out_channels);
        Shape made = with_size(images.shape(), 1, in.out_channels);
        std::vector<PadWidth> beyond(4);  // The part of the result that no convolution of it would read.
        for (std::size_t i = 0; i < axes; ++i) {
          Slide& slide = slides[i];
          if (extra[i] < 0 || extra[i] >= std::max(slide.stride, slide.dilation))
            fail<ValueError>(op, ": the output padding ", extra[i], " must be less than the stride or the dilation");
          std::int64_t& length = shape[in.channel_axis + 1 + i];
          length = (length - 1) * slide.stride + slide.span() - 2 * slide.before + extra[i];
          if (length < 1) fail<ShapeError>(op, ": padding ", slide.before, " leaves nothing of shape ", x.shape());
          slide.after -= extra[i] / slide.stride * slide.stride;
          beyond[4 - axes + i].after = std::max<std::int64_t>(-slide.after, 0);
          slide.after += beyond[4 - axes + i].after;
          made[4 - axes + i] = length - beyond[4 - axes + i].after;
        }
        check_shape(op, shape);
        const auto run = [&](const Tensor& shifts) {
          return convolve(transposed_op, images, as_images(in.weight, axes), shifts, made, slides, options.groups);
        };
        if (beyond[2].after + beyond[3].after == 0) return reshape(run(in.bias), shape);
        const Tensor whole = pad(run({}), beyond);
        return reshape(bias.defined() ? whole + reshape(in.bias, {made[1], 1, 1}) : whole, shape);
      });
}

}  // namespace

bool detail::is_same_padding(std::string_view mode) {
  if (mode != "same" && mode != "valid") fail<ValueError>("padding: '", mode, "' is neither 'same' nor 'valid'");
  return mode == "same";
}

Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias, const Conv1dOptions& options) {
  return correlate("conv1d", x, weight, bias, options);
}

Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias, const Conv2dOptions& options) {
  return correlate("conv2d", x, weight, bias, options);
}

Tensor conv3d(const Tensor& x, const Tensor& weight, const Tensor& bias, const Conv3dOptions& options) {
  return correlate("conv3d", x, weight, bias, options);
}

Tensor conv_transpose1d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvTranspose1dOptions& options) {
  return correlate_transposed("conv_transpose1d", x, weight, bias, options);
}

Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvTranspose2dOptions& options) {
  return correlate_transposed("conv_transpose2d", x, weight, bias, options);
}

}  // namespace frit
