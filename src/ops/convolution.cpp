#include <algorithm>

#include "autograd/tape.hpp"
#include "core/settings.hpp"
#include "frit/ops.hpp"
#include "ops/autocast.hpp"
#include "ops/window.hpp"

namespace frit {
namespace {

using autograd::if_needed_by;
using kernel::Convolution;
using kernel::Window;
using Pass = Convolution::Pass;
using namespace ops;

// The attributes are the window, the groups and whether TF32 is allowed. The forward pass may have a bias as a third
// input.
template <Pass pass>
Values lower_pass(const Operation&, Builder& builder, const Call& call) {
  static const kernel::Formula sum(kernel::Prim::Add);
  const Value a = builder.cast(call.inputs[0], call.dtype);
  const Value b = builder.cast(call.inputs[1], call.dtype);
  Convolution conv{.pass = pass,
                   .input = a.shape,
                   .weight = b.shape,
                   .output = a.shape,
                   .groups = call.attributes[window_attributes],
                   .window = window_of(call.attributes),
                   .tf32 = call.attributes[window_attributes + 1] != 0};
  if (pass == Pass::Forward) conv.output = call.shape;
  if (pass == Pass::InputGradient) conv.input = call.shape;
  if (pass == Pass::WeightGradient) conv.input = std::exchange(conv.weight, call.shape);
  const Value result = builder.convolution(conv, a, b);
  if (call.inputs.size() == 2) return {result};
  return {builder.map(sum, call.dtype, {result, call.inputs[2]})};
}

constexpr Operation forward_op{{"conv2d"}, lower_pass<Pass::Forward>};
constexpr Operation input_gradient{{"conv2d input gradient"}, lower_pass<Pass::InputGradient>};
constexpr Operation weight_gradient{{"conv2d weight gradient"}, lower_pass<Pass::WeightGradient>};

// The three passes are the partial derivatives of one trilinear form, so each one's gradients are the other two.
Tensor gradient_pass(const Operation& op, const Tensor& a, const Tensor& b, const Shape& shape,
                     const Shape& attributes) {
  const Tensor result =
      Record(op, shape, result_type(a.dtype(), b.dtype())).inputs({a, b}).attributes(attributes).submit();
  return autograd::differentiable(
      op.name, result, {a, b}, {a, b}, [&op, attributes](const autograd::Backward& backward) {
        const Tensor& g = backward.grad;
        const Tensor& other = backward.saved[1 - backward.input];
        const auto pass = [&](const Operation& next, const Tensor& first, const Tensor& second) {
          return gradient_pass(next, first, second, backward.input_shape, attributes);
        };
        if (&op == &forward_op) return pass(backward.input == 0 ? input_gradient : weight_gradient, g, other);
        if (backward.input == 1) return pass(&op == &input_gradient ? weight_gradient : input_gradient, other, g);
        return &op == &input_gradient ? pass(forward_op, g, other) : pass(forward_op, other, g);
      });
}

Window window_for(const Shape& images, const Shape& weight, const Conv2dOptions& options) {
  const Padding& padding = options.padding;
  Window window{.size = {weight[2], weight[3]},
                .stride = pair_of(options.stride),
                .dilation = pair_of(options.dilation),
                .pad_before = {padding.height.before, padding.width.before},
                .pad_after = {padding.height.after, padding.width.after}};
  check_window("conv2d", window);
  for (std::size_t i = 0; i < 2 && padding.same; ++i) {
    const std::int64_t reach = (ceil_div(images[2 + i], window.stride[i]) - 1) * window.stride[i] + window.span(i);
    const std::int64_t missing = std::max<std::int64_t>(reach - images[2 + i], 0);
    window.pad_before[i] = missing / 2;
    window.pad_after[i] = missing - missing / 2;
  }
  return window;
}

void check_filters(const Tensor& x, const Tensor& weight, const Tensor& bias, std::int64_t groups) {
  require_floating("conv2d", weight);
  if (weight.ndim() != 4)
    fail<ShapeError>("conv2d: needs filters [out, in / groups, height, width], not shape ", weight.shape());
  if (groups < 1 || weight.size(0) % groups != 0)
    fail<ValueError>("conv2d: ", groups, " groups do not divide ", weight.size(0), " filters");
  if (x.size(-3) % groups != 0 || x.size(-3) / groups != weight.size(1)) {
    fail<ShapeError>("conv2d: images of shape ", x.shape(), " have ", x.size(-3), " channels, but filters of shape ",
                     weight.shape(), " take ", weight.size(1), " for each of ", groups,
                     groups == 1 ? " group" : " groups");
  }
  if (bias.defined() && bias.shape() != Shape{weight.size(0)}) {
    fail<ShapeError>("conv2d: a bias of shape ", bias.shape(), " does not fit ", weight.size(0), " filters");
  }
}

}  // namespace

Padding::Padding(const char* mode) : same(std::string_view(mode) == "same") {
  if (!same && std::string_view(mode) != "valid")
    fail<ValueError>("padding: '", mode, "' is neither 'same' nor 'valid'");
}

Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias, const Conv2dOptions& options) {
  check_images("conv2d", x);
  check_filters(x, weight, bias, options.groups);
  if (x.ndim() == 3) return squeeze(conv2d(expand_dims(x, 0), weight, bias, options), 0);
  if (autocast_dtype()) {
    const std::array cast{autocast_narrow(x), autocast_narrow(weight), autocast_narrow(bias)};
    const Autocast off(std::nullopt);
    return conv2d(cast[0], cast[1], cast[2], options);
  }
  const Window window = window_for(x.shape(), weight.shape(), options);
  Shape shape = slid_shape("conv2d", x.shape(), window);
  shape[1] = weight.size(0);
  Shape attributes = to_attributes(window);
  attributes.push_back(options.groups);
  attributes.push_back(settings().tf32_convolution ? 1 : 0);

  const Tensor planes = bias.defined() ? reshape(bias, {shape[1], 1, 1}) : bias;
  Record record(forward_op, shape,
                result_type(result_type(x.dtype(), weight.dtype()), bias.defined() ? bias.dtype() : bool_));
  record.inputs({x, weight}).attributes(attributes);
  if (bias.defined()) record.input(planes);
  return autograd::differentiable(
      "conv2d", record.submit(), {x, weight, planes}, {if_needed_by(x, weight), if_needed_by(weight, x)},
      [attributes](const autograd::Backward& backward) {
        if (backward.input == 2) return backward.grad;
        return gradient_pass(backward.input == 0 ? input_gradient : weight_gradient, backward.grad,
                             backward.saved[backward.input], backward.input_shape, attributes);
      });
}

}  // namespace frit
