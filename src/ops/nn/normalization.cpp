// Layer norm and group norm, and RMS norm as the same with a mean of 0.
#include <algorithm>
#include <cmath>
#include <limits>

#include "autograd/tape.hpp"
#include "core/dtype.hpp"
#include "frit/ops.hpp"
#include "ops/array/scaling.hpp"
#include "ops/nn/channel_statistics.hpp"
#include "ops/nn/normalization.hpp"
#include "ops/recording/autocast.hpp"
#include "ops/recording/operation_with.hpp"
#include "tracing/attributes.hpp"

namespace frit {
namespace {

using kernel::Formula;
using kernel::Prim;
using namespace ops;
using tracing::NormAttributes;
using NormOp = OperationWith<NormAttributes>;

Value share_of_each(Builder& builder, const Value& x, AxisMask axes) {
  return builder.constant(1 / static_cast<double>(extent(x.shape, axes)));
}

// Mends the reciprocal deviation where the squares have overflowed, from a sum of the large ones in another unit.
Value guarded_scale(Builder& builder, const Value& scale, const Value& x, const Value& mean, AxisMask axes) {
  static const Formula squared("x, mean, least, shrink",
                               "t = where(abs(x - mean) > least, x - mean, 0) * shrink; t * t");
  static const Formula chosen("scale, large, share, shrink", "where(scale == 0, shrink / sqrt(large * share), scale)");
  if (x.dtype == float16) return scale;
  const SquareRange range = square_range(scale.dtype);
  const Value shrink = builder.constant(range.shrink);
  const Value large =
      builder.reduce(Prim::Add, axes, squared, scale.dtype, {x, mean, builder.constant(range.least), shrink});
  return builder.map(chosen, scale.dtype, {scale, large, share_of_each(builder, x, axes), shrink});
}

std::pair<Value, Value> weight_and_bias(Builder& builder, const Call& call, const NormAttributes& norm) {
  return {norm.has_weight ? call.inputs[1] : builder.constant(1),
          call.inputs.size() > (norm.has_weight ? 2U : 1U) ? call.inputs.back() : builder.constant(0)};
}

// x, then any weight and bias -> the result, each row's mean, and its reciprocal deviation.
Values lower_norm(Builder& builder, const Call& call, const NormAttributes& norm) {
  static const Formula quotient(Prim::Divide);
  static const Formula squared("x, mean", "(x - mean) * (x - mean)");
  static const Formula reciprocal_deviation("squares, share, eps", "1 / sqrt(squares * share + eps)");
  static const Formula normalized("x, mean, scale, weight, bias", "(x - mean) * scale * weight + bias");
  const DType wide = widened(call.dtype);
  const Value& x = call.inputs[0];
  const Value mean = norm.centres ? builder.map(quotient, wide,
                                                {builder.reduce(Prim::Add, norm.axes, Formula::copy(), wide, {x}),
                                                 builder.constant(extent(x.shape, norm.axes))})
                                  : builder.full(reduced_shape(x.shape, norm.axes), 0, wide);
  // Fast float64 costs less than a second sum.
  const bool is_widened = builder.capabilities().has_fast_float64 && wide == float32;
  const DType summed = is_widened ? float64 : wide;
  const Value squares = builder.reduce(Prim::Add, norm.axes, squared, summed, {x, mean});
  Value scale =
      builder.map(reciprocal_deviation, wide, {squares, share_of_each(builder, x, norm.axes), call.scalars[0]}, summed);
  if (!is_widened) scale = guarded_scale(builder, scale, x, mean, norm.axes);
  const auto [weight, bias] = weight_and_bias(builder, call, norm);
  return {builder.map(normalized, call.dtype, {x, mean, scale, weight, bias}), mean, scale};
}

Values lower_group_norm(Builder& builder, const Call& call, const NormAttributes& norm) {
  if (!has_channels_innermost(call.inputs[0])) return lower_norm(builder, call, norm);
  const auto [weight, bias] = weight_and_bias(builder, call, norm);
  return group_norm_by_channels(builder, call.inputs[0], weight, bias, call.scalars[0], call.dtype);
}

// All gradients take the result's gradient, x, the mean, the reciprocal deviation, and then any weight.
Values lower_input_gradient(Builder& builder, const Call& call, const NormAttributes& norm) {
  static const Formula product(Prim::Multiply);
  static const Formula projected("g, x, mean, scale, weight", "g * weight * ((x - mean) * scale)");
  static const Formula gradient("g, x, mean, scale, weight, total, projection, share",
                                "scale * (g * weight - total * share - (x - mean) * scale * (projection * share))");
  const DType wide = widened(call.dtype);
  Values operands = call.inputs;
  if (!norm.has_weight) operands.push_back(builder.constant(1));
  const Value total = norm.centres ? builder.reduce(Prim::Add, norm.axes, product, wide, {operands[0], operands[4]})
                                   : builder.constant(0);
  const Value projection = builder.reduce(Prim::Add, norm.axes, projected, wide, operands);
  operands.insert(operands.end(), {total, projection, share_of_each(builder, call.inputs[1], norm.axes)});
  return {builder.map(gradient, call.dtype, std::move(operands))};
}

Value weight_gradient_over(AxisMask rows, Builder& builder, const Call& call) {
  static const Formula product("g, x, mean, scale", "g * ((x - mean) * scale)");
  return builder.reduce(Prim::Add, rows, product, widened(call.dtype), {call.inputs.begin(), call.inputs.begin() + 4});
}

Values lower_weight_gradient(Builder& builder, const Call& call, const NormAttributes& /*norm*/) {
  const Shape& shape = call.inputs[0].shape;
  const Strides shared = broadcast_strides(call.shape, dense_strides(call.shape), shape);
  AxisMask rows = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) rows |= shared[axis] == 0 ? axis_bit(axis) : 0;
  return {weight_gradient_over(rows, builder, call)};
}

// Those of x, the weight and the bias, which can share their sums.
Values lower_group_gradients(Builder& builder, const Call& call, const NormAttributes& norm) {
  if (has_channels_innermost(call.inputs[1])) {
    Values inputs = call.inputs;
    if (!norm.has_weight) inputs.push_back(builder.constant(1));
    return group_norm_gradients_by_channels(builder, inputs, call.dtype);
  }
  constexpr AxisMask rows = axis_bit(0) | axis_bit(3);
  return {lower_input_gradient(builder, call, norm)[0], weight_gradient_over(rows, builder, call),
          builder.reduce(Prim::Add, rows, call.inputs[0])};
}

constexpr NormOp layer_norm_op{{.name = "layer_norm", .autocast = AutocastClass::Wide, .traced_as = TracedAs::Norm},
                               lower_norm};
constexpr NormOp group_norm_op{
    {.name = "group_norm", .autocast = AutocastClass::Wide, .traced_as = TracedAs::GroupNorm}, lower_group_norm};
constexpr NormOp rms_norm_op{{.name = "rms_norm", .autocast = AutocastClass::Wide, .traced_as = TracedAs::Norm},
                             lower_norm};
constexpr NormOp input_gradient{{"norm gradient"}, lower_input_gradient};
constexpr NormOp weight_gradient{{"norm weight gradient"}, lower_weight_gradient};
constexpr NormOp group_gradients{{"group_norm gradient"}, lower_group_gradients};

// The same without a bias, from operations that have derivatives of every order.
Tensor composed(const Tensor& x, const Tensor& weight, const NormAttributes& attributes, double eps, DType wide) {
  const std::vector<std::int64_t> axes = axes_in(attributes.axes, x.ndim());
  const Tensor centred = attributes.centres ? x.to(wide) - mean(x.to(wide), axes, {true}) : x.to(wide);
  const Tensor normalized = centred * rsqrt(mean(square(centred), axes, {true}) + eps);
  return weight.defined() ? normalized * weight : normalized;
}

Record with_saved(Record gradient, const autograd::Backward& backward) {
  gradient.input(backward.grad);
  for (const Tensor& saved : backward.saved) {
    if (saved.defined()) gradient.input(saved);
  }
  return gradient;
}

Tensor group_gradient(const autograd::Backward& backward, const NormAttributes& attributes) {
  const Tensor& g = backward.grad;
  const Record::Part of_channels{{g.size(1), g.size(2), 1}, widened(g.dtype())};
  if (backward.memo.empty()) {
    backward.memo = with_saved(Record(group_gradients, g.shape(), g.dtype(), attributes), backward)
                        .submit_tuple({{g.shape(), g.dtype()}, of_channels, of_channels});
  }
  return backward.memo[backward.input];
}

// Over the last `count` axes. Weight and bias broadcast.
Tensor normalize(const NormOp& op, const Tensor& x, std::size_t count, const Tensor& weight, const Tensor& bias,
                 DType dtype, double added) {
  const AxisMask axes = axis_bit(x.shape().size()) - axis_bit(x.shape().size() - count);
  const NormAttributes attributes{axes, &op != &rms_norm_op, weight.defined()};
  Record record(op, x.shape(), dtype, attributes);
  for (const Tensor& input : {x, weight, bias}) {
    if (input.defined()) record.input(input);
  }
  const Record::Part of_rows{reduced_shape(x.shape(), axes), widened(dtype)};
  const std::vector<Tensor> results = record.scalar(added).submit_tuple({{x.shape(), dtype}, of_rows, of_rows});
  return autograd::differentiable(
      op.name, results[0], {x, weight, bias}, {x, results[1], results[2], weight},
      [attributes, added, has_groups = &op == &group_norm_op](const autograd::Backward& backward) {
        if (has_groups && !is_grad_enabled()) return group_gradient(backward, attributes);
        if (backward.input == 2) return backward.grad;
        if (is_grad_enabled()) {
          return autograd::gradient_through(backward, {backward.saved[0], backward.saved[3]}, [&](const Tensors& in) {
            return composed(in[0], in[1], attributes, added, widened(backward.grad.dtype()));
          });
        }
        const DType wanted = backward.input == 0 ? backward.grad.dtype() : widened(backward.grad.dtype());
        const NormOp& gradient = backward.input == 0 ? input_gradient : weight_gradient;
        return with_saved(Record(gradient, backward.input_shape, wanted, attributes), backward).submit();
      });
}

Tensor normalize_last(const NormOp& op, const Tensor& x, const Shape& shape, const Tensor& weight, const Tensor& bias,
                      std::optional<double> eps) {
  if (shape.empty() || shape.size() > node_of(x, op.name)->shape.size() ||
      !std::equal(shape.begin(), shape.end(), x.shape().end() - shape.size()))
    fail<ShapeError>(op.name, ": shape ", x.shape(), " does not end in the normalized shape ", shape);
  const DType dtype = autocast(op, check_norm(op.name, x, shape, {weight, bias}, eps.value_or(0)));
  const double least =
      dtype == float64 ? std::numeric_limits<double>::epsilon() : std::numeric_limits<float>::epsilon();
  return normalize(op, x, shape.size(), weight, bias, dtype, eps.value_or(least));
}

}  // namespace

std::vector<std::int64_t> ops::axes_in(AxisMask mask, std::int64_t rank) {
  std::vector<std::int64_t> axes;
  for (std::int64_t axis = 0; axis < rank; ++axis) {
    if (has_axis(mask, axis)) axes.push_back(axis);
  }
  return axes;
}

DType ops::check_norm(std::string_view op, const Tensor& x, const Shape& shape, TensorList parts, double eps) {
  require_floating(op, x);
  if (std::isnan(eps) || eps < 0) fail<ValueError>(op, ": eps is ", eps, ", not 0 or more");
  DType dtype = x.dtype();
  for (const Tensor& given : parts) {
    if (!given.defined()) continue;
    require_real(op, given);
    if (given.shape() != shape) {
      fail<ShapeError>(op, ": a weight, bias or statistic of shape ", given.shape(),
                       " does not fit the normalized shape ", shape);
    }
    if (given.dtype() == float64) dtype = float64;
  }
  return dtype;
}

std::int64_t ops::channels_of(std::string_view op, const Tensor& x) {
  if (node_of(x, op)->shape.size() < 2) fail<ShapeError>(op, ": needs inputs [N, C, ...], not shape ", x.shape());
  return x.size(1);
}

Tensor layer_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight, const Tensor& bias,
                  double eps) {
  return normalize_last(layer_norm_op, x, normalized_shape, weight, bias, eps);
}

Tensor rms_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight, std::optional<double> eps) {
  return normalize_last(rms_norm_op, x, normalized_shape, weight, {}, eps);
}

Tensor group_norm(const Tensor& x, std::int64_t groups, const Tensor& weight, const Tensor& bias, double eps) {
  const std::int64_t channels = channels_of("group_norm", x);
  const DType dtype = autocast(group_norm_op, check_norm("group_norm", x, {channels}, {weight, bias}, eps));
  if (groups < 1 || channels % groups != 0)
    fail<ValueError>("group_norm: ", groups, " groups do not divide the channels of shape ", x.shape());
  const auto grouped = [&](const Tensor& part) {
    return part.defined() ? reshape(part, {groups, channels / groups, 1}) : part;
  };
  const Tensor rows = reshape(x, {x.size(0), groups, channels / groups, extent(x.shape(), ~(axis_bit(2) - 1))});
  return reshape(normalize(group_norm_op, rows, 2, grouped(weight), grouped(bias), dtype, eps), x.shape());
}

}  // namespace frit
