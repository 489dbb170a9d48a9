#include <cmath>

#include "ops/autocast.hpp"
#include "ops/axes.hpp"
#include "ops/formula_op.hpp"
#include "ops/softmax.hpp"

namespace frit {
namespace {

using kernel::Formula;
using kernel::Prim;
using namespace ops;

// The classes as int32, checked, with -1 for those that are ignored. The gradient reads these too, so they are checked
// even if the loss is never computed.
constexpr Operation labels_op{
    {"cross_entropy labels"}, [](const Operation&, Builder& builder, const Call& call) -> Values {
      static const Formula checked(
          "label, ignored, classes",
          "where(label == ignored, -1, check_index(where(label == ignored, 0, label), classes))");
      return {builder.map(checked, int32, {call.inputs[0], call.scalars[0], call.scalars[1]}, int64)};
    }};

// What the loss and its gradient both work out from the logits. They share one kernel where both are wanted, and the
// gradient can then overwrite the logits. The inputs are the logits, and shaped to broadcast against them the labels,
// their weights, the classes' weights and the sum of these. The attributes are the axis and whether labels are
// smoothed.
struct Rows {
  Rows(Builder& builder, const Call& call)
      : logits(call.inputs[0]),
        labels(call.inputs[1]),
        classes(axis_bit(call.attributes[0])),
        smooths(call.attributes[1] != 0),
        softmax(softmax_parts(builder, logits, classes)) {
    static const Formula matches(Prim::Equal);
    is_label = builder.map(matches, bool_, {plan::positions(logits.shape, classes), labels}, int32);
  }

  Value logits, labels;
  AxisMask classes;
  bool smooths;
  SoftmaxParts softmax;
  Value is_label;
};

constexpr Operation cross_entropy_op{
    {"cross_entropy"}, [](const Operation&, Builder& builder, const Call& call) -> Values {
      static const Formula at_label("is_label, x, top", "where(is_label, top - x, 0)");
      static const Formula weighted("x, top, weight", "(top - x) * weight");
      static const Formula plain("label, share, gap, total", "where(label < 0, 0, share * (gap + log(total)))");
      static const Formula smoothed(
          "label, share, gap, total, gaps, weights, kept, spread",
          "where(label < 0, 0, kept * share * (gap + log(total)) + spread * (gaps + weights * log(total)))");
      const Rows rows(builder, call);
      const Value gap =
          builder.reduce(Prim::Add, rows.classes, at_label, call.dtype, {rows.is_label, rows.logits, rows.softmax.top});
      if (!rows.smooths)
        return {builder.map(plain, call.dtype, {rows.labels, call.inputs[2], gap, rows.softmax.total})};
      const Value gaps = builder.reduce(Prim::Add, rows.classes, weighted, call.dtype,
                                        {rows.logits, rows.softmax.top, call.inputs[3]});
      return {builder.map(smoothed, call.dtype,
                          {rows.labels, call.inputs[2], gap, rows.softmax.total, gaps, call.inputs[4], call.scalars[0],
                           call.scalars[1]})};
    }};

// Two more inputs are the incoming gradient and what the losses were divided by. A step of its own for their quotient
// would come between the two passes over the logits, and keep them apart.
constexpr Operation cross_entropy_gradient{
    {"cross_entropy gradient"}, [](const Operation&, Builder& builder, const Call& call) -> Values {
      static const Formula plain("e, total, is_label, label, share, g, count",
                                 "(e * (1 / total) - is_label) * where(label < 0, 0, share * g / count)");
      static const Formula smoothed("e, total, is_label, label, share, g, count, weight, weights, kept, spread",
                                    "own = kept * share; (e * ((own + spread * weights) / total) - is_label * own - "
                                    "spread * weight) * where(label < 0, 0, g / count)");
      const Rows rows(builder, call);
      Values operands{rows.softmax.weights, rows.softmax.total, rows.is_label, rows.labels,
                      call.inputs[2],       call.inputs[5],     call.inputs[6]};
      if (rows.smooths)
        operands.insert(operands.end(), {call.inputs[3], call.inputs[4], call.scalars[0], call.scalars[1]});
      return {builder.map(rows.smooths ? smoothed : plain, call.dtype, std::move(operands))};
    }};

// The same from operations that have derivatives of their own.
Tensor composed_gradient(const Tensors& inputs, std::int64_t axis, double smoothing) {
  const Tensor& logits = inputs[0];
  const Tensor& labels = inputs[1];
  const Tensor own = (1 - smoothing) * inputs[2];
  const double spread = smoothing / static_cast<double>(logits.size(axis));
  const Tensor aim = (positions_along(logits, axis) == labels) * own + spread * inputs[3];
  return (softmax(logits.to(own.dtype()), axis) * (own + spread * inputs[4]) - aim) *
         where(labels < 0, 0, inputs[5] / inputs[6]);
}

Tensor reduced(const Tensor& losses, Reduction reduction) {
  if (reduction == Reduction::None) return losses;
  return reduction == Reduction::Mean ? mean(losses) : sum(losses);
}

// `weights` broadcast against the logits. The result is wide.
Tensor against_classes(const Tensor& logits, const Tensor& target, const Tensor& weights, std::int64_t axis,
                       const CrossEntropyOptions& options) {
  const Shape shape = reduced_shape(logits.shape(), axis_bit(axis), false);
  if (target.shape() != shape) {
    fail<ShapeError>("cross_entropy: logits of shape ", logits.shape(), " need classes of shape ", shape, ", not ",
                     target.shape());
  }
  if (kind_rank(target.dtype()) != kind_rank(int64))
    fail<DTypeError>("cross_entropy: classes must be integers, not ", target.dtype());
  if (autograd::is_recorded({weights}))
    fail<AutogradError>("cross_entropy: there is no gradient for the classes' weights; detach them");
  const DType wide = weights.dtype();
  const std::int64_t classes = logits.size(axis);
  const Tensor labels = expand_dims(Record(labels_op, shape, int32)
                                        .on(logits.device())
                                        .input(target)
                                        .scalar(options.ignore_index)
                                        .scalar(classes)
                                        .submit(),
                                    axis);
  const bool weighted = options.weight.defined();
  const Tensor one = ones({}, {.dtype = wide, .device = logits.device()});
  const Tensor shares = weighted ? take(flatten(weights), maximum(labels, 0)) : one;
  const Tensor all_weights = weighted ? sum(weights) : full_like(one, classes);
  const Tensor count = options.reduction == Reduction::Mean ? sum(where(labels < 0, 0, shares)) : one;

  const auto record = [axis, smoothing = options.label_smoothing, classes](
                          const Operation& op, const Shape& result, DType dtype, std::span<const Tensor> inputs) {
    Record node(op, result, dtype);
    for (const Tensor& input : inputs) node.input(input);
    return node.attributes({axis, smoothing > 0 ? 1 : 0})
        .scalar(1 - smoothing)
        .scalar(smoothing / static_cast<double>(classes))
        .submit();
  };
  Tensor loss = record(cross_entropy_op, shape, wide, std::array{logits, labels, shares, weights, all_weights});
  if (options.reduction != Reduction::None) loss = sum(loss) / count;
  return autograd::differentiable(
      "cross_entropy", loss, {logits}, {logits, labels, shares, weights, all_weights, count},
      [axis, record, smoothing = options.label_smoothing](const autograd::Backward& backward) {
        std::vector<Tensor> inputs(backward.saved.begin(), backward.saved.end());
        inputs.insert(inputs.end() - 1, backward.grad.ndim() == 0 ? backward.grad : expand_dims(backward.grad, axis));
        if (is_grad_enabled()) return composed_gradient(inputs, axis, smoothing);
        return record(cross_entropy_gradient, backward.input_shape, inputs[0].dtype(), inputs);
      });
}

}  // namespace

Tensor cross_entropy(const Tensor& logits, const Tensor& target, const CrossEntropyOptions& options) {
  require_floating("cross_entropy", logits);
  const std::int64_t axis = logits.ndim() > 1 ? 1 : 0;
  const std::int64_t classes = logits.ndim() == 0 ? 0 : logits.size(axis);
  if (classes == 0 || classes > INT32_MAX) {
    fail<ShapeError>("cross_entropy: logits of shape ", logits.shape(),
                     " have no classes, or 2^31 or more; they must be [N, C, ...] or [C]");
  }
  const double smoothing = options.label_smoothing;
  if (std::isnan(smoothing) || smoothing < 0 || smoothing > 1)
    fail<ValueError>("cross_entropy: label_smoothing ", smoothing, " is not between 0 and 1");
  const DType wide = widened(logits.dtype());
  Tensor weights = ones({}, {.dtype = wide, .device = logits.device()});
  if (options.weight.defined()) {
    if (options.weight.shape() != Shape{classes})
      fail<ShapeError>("cross_entropy: a weight of shape ", options.weight.shape(), " does not fit ", classes,
                       " classes");
    weights = reshape(options.weight.to(wide), reduced_shape(logits.shape(), ~axis_bit(axis)));
  }
  const DType dtype = autocast_wide(logits.dtype());
  if (!is_floating(node_of(target, "cross_entropy")->dtype) || target.shape() != logits.shape())
    return against_classes(logits, target, weights, axis, options).to(dtype);
  const Tensor spread =
      target.to(result_type(wide, target.dtype())) * (1 - smoothing) + smoothing / static_cast<double>(classes);
  return reduced(-sum(spread * weights * log_softmax(logits.to(wide), axis), axis), options.reduction)
      .to(result_type(dtype, target.dtype()));
}

Tensor mse_loss(const Tensor& input, const Tensor& target, const LossOptions& options) {
  static const FormulaOp op("mse_loss", kernel::Accepts::Floats, "a, b", "(a - b) * (a - b)",
                            {"2 * g * (a - b)", "2 * g * (b - a)"});
  // Broadcasting [N, 1] against [N] would quietly train on the wrong thing.
  if (node_of(input, op.name)->shape != node_of(target, op.name)->shape) {
    fail<ShapeError>("mse_loss: shapes ", input.shape(), " and ", target.shape(),
                     " differ; reshape or broadcast the target");
  }
  require_floating(op.name, input);
  const DType dtype = autocast_wide(result_type(input.dtype(), target.dtype()));
  return reduced(op(input.to(widened(dtype)), target), options.reduction).to(dtype);
}

}  // namespace frit
