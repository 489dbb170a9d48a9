// Layer norm, and RMS norm as the same with a mean of 0.
#include <algorithm>
#include <limits>

#include "autograd/tape.hpp"
#include "core/dtype.hpp"
#include "frit/ops.hpp"
#include "ops/autocast.hpp"

namespace frit {
namespace {

using kernel::Formula;
using kernel::Prim;
using namespace ops;

// The attributes of all three operations.
struct Norm {
  explicit Norm(const Call& call)
      : axes(call.attributes[0]),
        centres(call.attributes[1] != 0),
        has_weight(call.attributes[2] != 0),
        wide(widened(call.dtype)) {}

  AxisMask axes;
  bool centres;
  bool has_weight;
  DType wide;
};

Value share_of_each(Builder& builder, const Value& x, AxisMask axes) {
  return builder.constant(1 / static_cast<double>(extent(x.shape, axes)));
}

// x, then any weight and bias -> the result, each row's mean, and its reciprocal deviation.
Values lower_norm(const Operation&, Builder& builder, const Call& call) {
  static const Formula quotient(Prim::Divide);
  static const Formula squared("x, mean", "(x - mean) * (x - mean)");
  static const Formula reciprocal_deviation("squares, share, eps", "1 / sqrt(squares * share + eps)");
  static const Formula normalized("x, mean, scale, weight, bias", "(x - mean) * scale * weight + bias");
  const Norm norm(call);
  const Value& x = call.inputs[0];
  const Value mean = norm.centres ? builder.map(quotient, norm.wide,
                                                {builder.reduce(Prim::Add, norm.axes, Formula::copy(), norm.wide, {x}),
                                                 builder.constant(extent(x.shape, norm.axes))})
                                  : builder.full(reduced_shape(x.shape, norm.axes), 0, norm.wide);
  const Value squares = builder.reduce(Prim::Add, norm.axes, squared, norm.wide, {x, mean});
  const Value scale =
      builder.map(reciprocal_deviation, norm.wide, {squares, share_of_each(builder, x, norm.axes), call.scalars[0]});
  const Value weight = norm.has_weight ? call.inputs[1] : builder.constant(1);
  const Value bias = call.inputs.size() > (norm.has_weight ? 2U : 1U) ? call.inputs.back() : builder.constant(0);
  return {builder.map(normalized, call.dtype, {x, mean, scale, weight, bias}), mean, scale};
}

// Both gradients take the result's gradient, x, the mean, the reciprocal deviation, and then any weight.
Values lower_input_gradient(const Operation&, Builder& builder, const Call& call) {
  static const Formula product(Prim::Multiply);
  static const Formula projected("g, x, mean, scale, weight", "g * weight * ((x - mean) * scale)");
  static const Formula gradient("g, x, mean, scale, weight, total, projection, share",
                                "scale * (g * weight - total * share - (x - mean) * scale * (projection * share))");
  const Norm norm(call);
  Values operands = call.inputs;
  if (!norm.has_weight) operands.push_back(builder.constant(1));
  const Value total = norm.centres
                          ? builder.reduce(Prim::Add, norm.axes, product, norm.wide, {operands[0], operands[4]})
                          : builder.constant(0);
  const Value projection = builder.reduce(Prim::Add, norm.axes, projected, norm.wide, operands);
  operands.insert(operands.end(), {total, projection, share_of_each(builder, call.inputs[1], norm.axes)});
  return {builder.map(gradient, call.dtype, std::move(operands))};
}

Values lower_weight_gradient(const Operation&, Builder& builder, const Call& call) {
  static const Formula product("g, x, mean, scale", "g * ((x - mean) * scale)");
  const Norm norm(call);
  const AxisMask rows = (axis_bit(call.inputs[0].shape.size()) - 1) & ~norm.axes;
  return {builder.reduce(Prim::Add, rows, product, norm.wide, {call.inputs.begin(), call.inputs.begin() + 4})};
}

constexpr Operation layer_norm_op{{"layer_norm"}, lower_norm};
constexpr Operation rms_norm_op{{"rms_norm"}, lower_norm};
constexpr Operation input_gradient{{"norm gradient"}, lower_input_gradient};
constexpr Operation weight_gradient{{"norm weight gradient"}, lower_weight_gradient};

// The result's dtype.
DType check_norm(std::string_view op, const Tensor& x, const Shape& shape, const Tensor& weight, const Tensor& bias) {
  require_floating(op, x);
  if (shape.empty() || shape.size() > x.shape().size() ||
      !std::equal(shape.begin(), shape.end(), x.shape().end() - shape.size()))
    fail<ShapeError>(op, ": shape ", x.shape(), " does not end in the normalized shape ", shape);
  DType dtype = x.dtype();
  for (const Tensor& given : {weight, bias}) {
    if (!given.defined()) continue;
    if (given.shape() != shape)
      fail<ShapeError>(op, ": a weight or bias of shape ", given.shape(), " does not fit the normalized shape ", shape);
    if (given.dtype() == float64) dtype = float64;
  }
  return autocast_wide(dtype);
}

// The same without a bias, from operations that have derivatives of every order.
Tensor composed(const Tensor& x, const Tensor& weight, const Shape& attributes, double eps, DType wide) {
  std::vector<std::int64_t> axes;
  for (std::int64_t axis = 0; axis < x.ndim(); ++axis) {
    if (has_axis(attributes[0], axis)) axes.push_back(axis);
  }
  const Tensor centred = attributes[1] != 0 ? x.to(wide) - mean(x.to(wide), axes, {true}) : x.to(wide);
  const Tensor normalized = centred * rsqrt(mean(square(centred), axes, {true}) + eps);
  return weight.defined() ? normalized * weight : normalized;
}

Tensor normalize(const Operation& op, const Tensor& x, const Shape& shape, const Tensor& weight, const Tensor& bias,
                 std::optional<double> eps) {
  const DType dtype = check_norm(op.name, x, shape, weight, bias);
  const double added =
      eps.value_or(dtype == float64 ? std::numeric_limits<double>::epsilon() : std::numeric_limits<float>::epsilon());
  if (!(added >= 0)) fail<ValueError>(op.name, ": eps is ", added, ", not 0 or more");
  const AxisMask axes = axis_bit(x.shape().size()) - axis_bit(x.shape().size() - shape.size());
  const Shape attributes{static_cast<std::int64_t>(axes), &op == &layer_norm_op ? 1 : 0, weight.defined() ? 1 : 0};
  Record record(op, x.shape(), dtype);
  for (const Tensor& input : {x, weight, bias}) {
    if (input.defined()) record.input(input);
  }
  const Record::Part of_rows{reduced_shape(x.shape(), axes), widened(dtype)};
  const std::vector<Tensor> results =
      record.attributes(attributes).scalar(added).submit_tuple({{x.shape(), dtype}, of_rows, of_rows});
  return autograd::differentiable(
      op.name, results[0], {x, weight, bias}, {x, results[1], results[2], weight},
      [attributes, added](const autograd::Backward& backward) {
        if (backward.input == 2) return backward.grad;
        if (is_grad_enabled()) {
          return autograd::gradient_through(backward, {backward.saved[0], backward.saved[3]}, [&](const Tensors& in) {
            return composed(in[0], in[1], attributes, added, widened(backward.grad.dtype()));
          });
        }
        const DType wanted = backward.input == 0 ? backward.grad.dtype() : widened(backward.grad.dtype());
        Record gradient(backward.input == 0 ? input_gradient : weight_gradient, backward.input_shape, wanted);
        gradient.input(backward.grad).attributes(attributes);
        for (const Tensor& saved : backward.saved) {
          if (saved.defined()) gradient.input(saved);
        }
        return gradient.submit();
      });
}

}  // namespace

Tensor layer_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight, const Tensor& bias,
                  double eps) {
  return normalize(layer_norm_op, x, normalized_shape, weight, bias, eps);
}

Tensor rms_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight, std::optional<double> eps) {
  return normalize(rms_norm_op, x, normalized_shape, weight, {}, eps);
}

}  // namespace frit
