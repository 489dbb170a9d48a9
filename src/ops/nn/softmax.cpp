#include "ops/nn/softmax.hpp"

#include "autograd/tape.hpp"
#include "core/dtype.hpp"
#include "frit/detail/front_end.hpp"
#include "frit/ops.hpp"
#include "ops/recording/autocast.hpp"
#include "ops/recording/operation_with.hpp"
#include "tracing/attributes.hpp"

namespace frit {

using kernel::Formula;
using kernel::Prim;
using namespace ops;

SoftmaxParts ops::softmax_parts(Builder& builder, const Value& x, AxisMask axes) {
  static const Formula shifted_exp("x, top", "exp(x - top)");
  const Value top = builder.reduce(Prim::Maximum, axes, x);
  const Value weights = builder.map(shifted_exp, widened(x.dtype), {x, top});
  return {.top = top, .weights = weights, .total = builder.reduce(Prim::Add, axes, weights)};
}

namespace {

using tracing::OverAxes;

constexpr OperationWith<OverAxes> softmax_op{
    {.name = "softmax", .autocast = AutocastClass::Wide, .traced_as = TracedAs::Softmax},
    [](Builder& builder, const Call& call, const OverAxes& attributes) -> Values {
      static const Formula share("weight, total", "weight * (1 / total)");
      const SoftmaxParts parts = softmax_parts(builder, call.inputs[0], attributes.axes);
      return {builder.map(share, call.dtype, {parts.weights, parts.total})};
    }};

constexpr OperationWith<OverAxes> log_softmax_op{
    {.name = "log_softmax", .autocast = AutocastClass::Wide, .traced_as = TracedAs::LogSoftmax},
    [](Builder& builder, const Call& call, const OverAxes& attributes) -> Values {
      static const Formula log_share("x, top, total", "x - top - log(total)");
      const SoftmaxParts parts = softmax_parts(builder, call.inputs[0], attributes.axes);
      return {builder.map(log_share, call.dtype, {call.inputs[0], parts.top, parts.total})};
    }};

// Both gradients take the result and its gradient.
constexpr OperationWith<OverAxes> softmax_gradient{
    {.name = "softmax gradient"}, [](Builder& builder, const Call& call, const OverAxes& attributes) -> Values {
      static const Formula product(Prim::Multiply);
      static const Formula gradient("y, g, mean", "y * (g - mean)");
      const Value mean = builder.reduce(Prim::Add, attributes.axes, product, widened(call.dtype), call.inputs);
      return {builder.map(gradient, call.dtype, {call.inputs[0], call.inputs[1], mean})};
    }};

constexpr OperationWith<OverAxes> log_softmax_gradient{
    {.name = "log_softmax gradient"}, [](Builder& builder, const Call& call, const OverAxes& attributes) -> Values {
      static const Formula gradient("y, g, total", "g - exp(y) * total");
      const Value total = builder.reduce(Prim::Add, attributes.axes, call.inputs[1]);
      return {builder.map(gradient, call.dtype, {call.inputs[0], call.inputs[1], total})};
    }};

Tensor over_axis(const OperationWith<OverAxes>& op, const OperationWith<OverAxes>& gradient, const Tensor& x,
                 std::int64_t axis) {
  require_floating(op.name, x);
  const OverAxes over{axis_bit(normalize_axis(op.name, axis, std::max<std::size_t>(x.shape().size(), 1)))};
  const Tensor y = Record(op, x.shape(), autocast(op, x.dtype()), over).input(x).submit();
  return autograd::differentiable(op.name, y, {x}, {y}, [&gradient, over, axis](const autograd::Backward& backward) {
    if (is_grad_enabled()) {
      const Tensor result = backward.saved[0].to(widened(backward.grad.dtype()));
      const Tensor g = backward.grad.to(result.dtype());
      const Axes axes = g.ndim() == 0 ? Axes() : Axes(axis);
      return &gradient == &softmax_gradient ? result * (g - sum(g * result, axes, {true}))
                                            : g - exp(result) * sum(g, axes, {true});
    }
    return Record(gradient, backward.input_shape, backward.grad.dtype(), over)
        .inputs({backward.saved[0], backward.grad})
        .submit();
  });
}

}  // namespace

bool ops::is_softmax_gradient(const graph::Node& node) { return node.op == &softmax_gradient; }

Tensor detail::through_softmax(const Tensor& gradient, const Tensor& result, std::int64_t axis, DType dtype) {
  const OverAxes over{axis_bit(normalize_axis("softmax", axis, std::max<std::size_t>(result.shape().size(), 1)))};
  return Record(softmax_gradient, result.shape(), dtype, over).inputs({result, gradient}).submit();
}

Tensor softmax(const Tensor& x, std::int64_t axis) { return over_axis(softmax_op, softmax_gradient, x, axis); }
Tensor log_softmax(const Tensor& x, std::int64_t axis) {
  return over_axis(log_softmax_op, log_softmax_gradient, x, axis);
}

}  // namespace frit
