#include "frit/ops/loss.hpp"

#include <cmath>

#include "ops/nn/loss.hpp"
#include "ops/nn/softmax.hpp"
#include "ops/recording/autocast.hpp"
#include "ops/recording/axes.hpp"
#include "ops/recording/formula_op.hpp"
#include "ops/recording/operation_with.hpp"

namespace frit {
namespace {

using enum kernel::Accepts;
using kernel::Formula;
using kernel::Prim;
using namespace ops;

// The classes as int32, checked, with -1 for those that are ignored. The gradient reads these too, so they are checked
// even if the loss is never computed.
constexpr Operation labels_op{
    {"class labels"}, [](Builder& builder, const Call& call) -> Values {
      static const Formula checked(
          "label, ignored, classes, check",
          "where(label == ignored, -1, check_index(where(label == ignored, 0, label), classes, check))");
      return {builder.map(checked, int32,
                          {call.inputs[0], call.scalars[0], call.scalars[1], builder.check(graph::Check::Kind::Class)},
                          int64)};
    }};

struct ClassAttributes {
  std::int64_t axis;
  bool smooths_labels;
};

// What the loss and its gradient both work out from the logits. They share one kernel where both are wanted, and the
// gradient can then overwrite the logits. The inputs are the logits, and shaped to broadcast against them the labels,
// their weights, the classes' weights and the sum of these.
struct Rows {
  Rows(Builder& builder, const Call& call, const ClassAttributes& attributes)
      : logits(call.inputs[0]),
        labels(call.inputs[1]),
        classes(axis_bit(attributes.axis)),
        smooths(attributes.smooths_labels),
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

constexpr OperationWith<ClassAttributes> cross_entropy_op{
    {.name = "cross_entropy", .autocast = AutocastClass::Wide},
    [](Builder& builder, const Call& call, const ClassAttributes& attributes) -> Values {
      static const Formula at_label("is_label, x, top", "where(is_label, top - x, 0)");
      static const Formula weighted("x, top, weight", "(top - x) * weight");
      static const Formula plain("label, share, gap, total", "where(label < 0, 0, share * (gap + log(total)))");
      static const Formula smoothed(
          "label, share, gap, total, gaps, weights, kept, spread",
          "where(label < 0, 0, kept * share * (gap + log(total)) + spread * (gaps + weights * log(total)))");
      const Rows rows(builder, call, attributes);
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
constexpr OperationWith<ClassAttributes> cross_entropy_gradient{
    {.name = "cross_entropy gradient"},
    [](Builder& builder, const Call& call, const ClassAttributes& attributes) -> Values {
      static const Formula plain("e, total, is_label, label, share, g, count",
                                 "(e * (1 / total) - is_label) * where(label < 0, 0, share * g / count)");
      static const Formula smoothed("e, total, is_label, label, share, g, count, weight, weights, kept, spread",
                                    "own = kept * share; (e * ((own + spread * weights) / total) - is_label * own - "
                                    "spread * weight) * where(label < 0, 0, g / count)");
      const Rows rows(builder, call, attributes);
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

constexpr Op any_loss{.name = "loss", .autocast = AutocastClass::Wide};

Tensor reduced(const Tensor& losses, Reduction reduction) {
  if (reduction == Reduction::None) return losses;
  return reduction == Reduction::Mean ? mean(losses) : sum(losses);
}

std::int64_t class_axis(std::string_view op, const Tensor& scores) {
  require_floating(op, scores);
  const std::int64_t axis = scores.ndim() > 1 ? 1 : 0;
  if (scores.ndim() == 0 || scores.size(axis) == 0 || scores.size(axis) > INT32_MAX) {
    fail<ShapeError>(op, ": scores of shape ", scores.shape(),
                     " have no classes, or 2^31 or more; they must be [N, C, ...] or [C]");
  }
  return axis;
}

// The classes' weights, wide and shaped to broadcast against the scores.
Tensor class_weights(std::string_view op, const Tensor& scores, std::int64_t axis, const Tensor& weight) {
  const DType wide = widened(scores.dtype());
  if (!weight.defined()) return ones({}, beside(scores, wide));
  if (weight.shape() != Shape{scores.size(axis)})
    fail<ShapeError>(op, ": a weight of shape ", weight.shape(), " does not fit ", scores.size(axis), " classes");
  return reshape(weight.to(wide), reduced_shape(scores.shape(), ~axis_bit(axis)));
}

struct Targets {
  Tensor labels;  // Shaped to broadcast against the scores.
  Tensor shares;  // Their weights.
  Tensor count;   // What the sum of the losses is divided by.
};

Targets class_targets(const char* op, const Tensor& scores, const Tensor& target, const Tensor& weights,
                      std::int64_t axis, const NLLOptions& options) {
  const Shape shape = reduced_shape(scores.shape(), axis_bit(axis), false);
  if (node_of(target, op)->shape != shape)
    fail<ShapeError>(op, ": scores of shape ", scores.shape(), " need classes of shape ", shape, ", not ",
                     target.shape());
  if (kind_rank(target.dtype()) != kind_rank(int64))
    fail<DTypeError>(op, ": classes must be integers, not ", target.dtype());
  if (autograd::is_recorded({weights}))
    fail<AutogradError>(op, ": there is no gradient for the classes' weights; detach them");
  const Tensor labels = expand_dims(Record(labels_op, shape, int32)
                                        .on(scores.device())
                                        .input(target)
                                        .scalar(options.ignore_index)
                                        .scalar(scores.size(axis))
                                        .label(op)
                                        .submit(),
                                    axis);
  const Tensor one = ones({}, beside(scores, weights.dtype()));
  const Tensor shares = options.weight.defined() ? take(flatten(weights), maximum(labels, 0)) : one;
  return {labels, shares, options.reduction == Reduction::Mean ? sum(where(labels < 0, 0, shares)) : one};
}

// `weights` broadcast against the logits. The result is wide.
Tensor against_classes(const Tensor& logits, const Tensor& target, const Tensor& weights, std::int64_t axis,
                       const CrossEntropyOptions& options) {
  const auto [labels, shares, count] = class_targets("cross_entropy", logits, target, weights, axis,
                                                     {options.weight, options.ignore_index, options.reduction});
  const std::int64_t classes = logits.size(axis);
  const Tensor all_weights = options.weight.defined() ? sum(weights) : full_like(weights, classes);

  const auto record = [axis, smoothing = options.label_smoothing, classes](const OperationWith<ClassAttributes>& op,
                                                                           const Shape& result, DType dtype,
                                                                           std::span<const Tensor> inputs) {
    Record node(op, result, dtype, {axis, smoothing > 0});
    for (const Tensor& input : inputs) node.input(input);
    return node.scalar(1 - smoothing).scalar(smoothing / static_cast<double>(classes)).submit();
  };
  Tensor loss = record(cross_entropy_op, target.shape(), weights.dtype(),
                       std::array{logits, labels, shares, weights, all_weights});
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

// The dtype of a loss that compares two tensors element by element.
DType compared(std::string_view op, const Tensor& input, const Tensor& target) {
  // Broadcasting [N, 1] against [N] would quietly train on the wrong thing.
  if (node_of(input, op)->shape != node_of(target, op)->shape)
    fail<ShapeError>(op, ": shapes ", input.shape(), " and ", target.shape(),
                     " differ; reshape or broadcast the target");
  require_floating(op, input);
  return autocast(any_loss, result_type(input.dtype(), target.dtype()));
}

template <class... Settings>
Tensor elementwise_loss(const FormulaOp& op, const Tensor& input, const Tensor& target, Reduction reduction,
                        Settings... settings) {
  const DType dtype = compared(op.name, input, target);
  return reduced(op(input.to(widened(dtype)), target, settings...), reduction).to(dtype);
}

// A weight that broadcasts to the input's shape, or 1 if there is none.
Tensor element_weights(std::string_view op, std::string_view name, const Tensor& weight, const Tensor& input) {
  if (!weight.defined()) return ones({}, beside(input, input.dtype()));
  Shape shape = input.shape();
  broadcast_into(op, shape, weight.shape());
  if (shape != input.shape())
    fail<ShapeError>(op, ": a ", name, " of shape ", weight.shape(), " does not fit shape ", input.shape());
  return weight.to(input.dtype());
}

// `x`, which is invalid if an element is outside [0, 1]. The gradient reads this too.
Tensor as_probabilities(const Tensor& x) {
  static constexpr Operation op{
      {"binary_cross_entropy"}, [](Builder& builder, const Call& call) -> Values {
        static const Formula inside("x", "(x >= 0) & (x <= 1)");
        static const Formula checked("inside, bits, check", "check_index(where(inside, 0, bits), 1, check)");
        static const Formula after("x, zero", "x + zero");
        const Value is_inside = builder.map(inside, bool_, {call.inputs[0]}, call.dtype);
        const Value bits = builder.bitcast(builder.cast(call.inputs[0], float32), int32);
        const Value zero =
            builder.map(checked, int32, {is_inside, bits, builder.check(graph::Check::Kind::Probability)}, int64);
        return {builder.map(after, call.dtype, {call.inputs[0], zero})};
      }};
  return autograd::differentiable(op.name, Record(op, x.shape(), x.dtype()).input(x).submit(), {x}, {},
                                  autograd::pass_through);
}

}  // namespace

bool ops::is_cross_entropy(const graph::Node& node, bool gradient) {
  return node.op == (gradient ? &cross_entropy_gradient : &cross_entropy_op);
}

Tensor cross_entropy(const Tensor& logits, const Tensor& target, const CrossEntropyOptions& options) {
  const std::int64_t axis = class_axis("cross_entropy", logits);
  const std::int64_t classes = logits.size(axis);
  const double smoothing = options.label_smoothing;
  if (std::isnan(smoothing) || smoothing < 0 || smoothing > 1)
    fail<ValueError>("cross_entropy: label_smoothing ", smoothing, " is not between 0 and 1");
  const DType wide = widened(logits.dtype());
  const Tensor weights = class_weights("cross_entropy", logits, axis, options.weight);
  const DType dtype = autocast(cross_entropy_op, logits.dtype());
  if (!is_floating(node_of(target, "cross_entropy")->dtype) || target.shape() != logits.shape())
    return against_classes(logits, target, weights, axis, options).to(dtype);
  const Tensor spread =
      target.to(result_type(wide, target.dtype())) * (1 - smoothing) + smoothing / static_cast<double>(classes);
  return reduced(-sum(spread * weights * log_softmax(logits.to(wide), axis), axis), options.reduction)
      .to(result_type(dtype, target.dtype()));
}

Tensor nll_loss(const Tensor& input, const Tensor& target, const NLLOptions& options) {
  const std::int64_t axis = class_axis("nll_loss", input);
  const Tensor weights = class_weights("nll_loss", input, axis, options.weight);
  const auto [labels, shares, count] = class_targets("nll_loss", input, target, weights, axis, options);
  // Unlike a gather, this has a gradient that fuses with that of the log-softmax before it.
  const Tensor terms = where(positions_along(input, axis, int32) == labels, -input.to(weights.dtype()), 0);
  const Tensor losses = squeeze(sum(terms, axis, {true}) * shares, axis);
  return (options.reduction == Reduction::None ? losses : sum(losses) / count).to(autocast(any_loss, input.dtype()));
}

Tensor mse_loss(const Tensor& input, const Tensor& target, const LossOptions& options) {
  static const FormulaOp op("mse_loss", Floats, "a, b", "(a - b) * (a - b)", {"2 * g * (a - b)", "2 * g * (b - a)"});
  return elementwise_loss(op, input, target, options.reduction);
}

Tensor l1_loss(const Tensor& input, const Tensor& target, const LossOptions& options) {
  static const FormulaOp op("l1_loss", Floats, "a, b", "abs(a - b)");
  return elementwise_loss(op, input, target, options.reduction);
}

Tensor smooth_l1_loss(const Tensor& input, const Tensor& target, const SmoothL1Options& options) {
  static const FormulaOp op("smooth_l1_loss", Floats, "a, b, beta",
                            "d = abs(a - b); where(d < beta, 0.5 * d * d / beta, d - 0.5 * beta)",
                            {"d = a - b; g * where(abs(d) >= beta, sign(d), d / beta)",
                             "d = b - a; g * where(abs(d) >= beta, sign(d), d / beta)"});
  if (!(options.beta >= 0)) fail<ValueError>("smooth_l1_loss: beta ", options.beta, " is not 0 or more");
  if (options.beta == 0) return l1_loss(input, target, {options.reduction});
  return elementwise_loss(op, input, target, options.reduction, options.beta);
}

Tensor huber_loss(const Tensor& input, const Tensor& target, const HuberOptions& options) {
  static const FormulaOp op("huber_loss", Floats, "a, b, delta",
                            "d = abs(a - b); where(d < delta, 0.5 * d * d, delta * (d - 0.5 * delta))",
                            {"d = a - b; g * where(abs(d) >= delta, sign(d) * delta, d)",
                             "d = b - a; g * where(abs(d) >= delta, sign(d) * delta, d)"});
  if (!(options.delta > 0)) fail<ValueError>("huber_loss: delta ", options.delta, " is not positive");
  return elementwise_loss(op, input, target, options.reduction, options.delta);
}

Tensor binary_cross_entropy(const Tensor& input, const Tensor& target, const BCEOptions& options) {
  static const FormulaOp op("binary_cross_entropy", Floats, "x, t",
                            "(t - 1) * maximum(log1p(-x), -100) - t * maximum(log(x), -100)",
                            {"g * (x - t) / maximum((1 - x) * x, 1e-12)", "g * (log1p(-x) - log(x))"});
  const DType dtype = compared(op.name, input, target);
  if (autocast_dtype()) {
    fail<DTypeError>(op.name,
                     ": its gradient overflows 16 bits, so autocast refuses it; use "
                     "binary_cross_entropy_with_logits, or turn autocast off around it");
  }
  const Tensor x = as_probabilities(input.to(widened(dtype)));
  const Tensor losses = op(x, as_probabilities(target.to(x.dtype())));
  return reduced(losses * element_weights(op.name, "weight", options.weight, x), options.reduction).to(dtype);
}

Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target,
                                        const BCEWithLogitsOptions& options) {
  // The linear terms are summed first, since they may cancel exactly and leave only the small one.
  static const FormulaOp op(
      "binary_cross_entropy_with_logits", Floats, "x, t, w",
      "share = 1 - t + w * t; (1 - t) * x - share * minimum(x, 0) + share * log1p(exp(-abs(x)))",
      {"e = exp(where(x < 0, x, -x)); g * where(x < 0, (1 - t) * e - w * t, 1 - t - w * t * e) / (1 + e)",
       "g * ((w - 1) * (where(x < 0, -x, 0) + log1p(exp(where(x < 0, x, -x)))) - x)",
       "g * t * (where(x < 0, -x, 0) + log1p(exp(where(x < 0, x, -x))))"});
  const DType dtype = compared(op.name, logits, target);
  const Tensor x = logits.to(widened(dtype));
  const Tensor losses = op(x, target, element_weights(op.name, "pos_weight", options.pos_weight, x));
  return reduced(losses * element_weights(op.name, "weight", options.weight, x), options.reduction).to(dtype);
}

Tensor kl_div(const Tensor& input, const Tensor& target, const KLDivOptions& options) {
  static const FormulaOp plain("kl_div", Floats, "x, t", "where(t == 0, 0, t * log(t)) - t * x",
                               {"-g * t", "g * (log(t) + 1 - x)"});
  static const FormulaOp of_logarithms("kl_div", Floats, "x, t", "exp(t) * (t - x)");
  const DType dtype = compared("kl_div", input, target);
  const Tensor losses = (options.log_target ? of_logarithms : plain)(input.to(widened(dtype)), target);
  switch (options.reduction) {
    case KLDivReduction::None: return losses.to(dtype);
    case KLDivReduction::Mean: return mean(losses).to(dtype);
    case KLDivReduction::Sum: return sum(losses).to(dtype);
    case KLDivReduction::BatchMean: break;
  }
  return (sum(losses) / (input.ndim() == 0 ? 1 : input.size(0))).to(dtype);
}

}  // namespace frit
