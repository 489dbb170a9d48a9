#include "autograd/tape.hpp"
#include "core/dtype.hpp"
#include "frit/ops.hpp"
#include "ops/formula_op.hpp"
#include "ops/softmax.hpp"

namespace frit {
namespace {

using kernel::Formula;
using namespace ops;

// The labels, checked, with an axis of size 1 where the logits have their classes.
Value checked_labels(Builder& builder, const Call& call) {
  static const Formula check(kernel::Prim::CheckIndex);
  const auto axis = static_cast<std::size_t>(call.attributes[0]);
  return builder.map(check, int64, {insert_axis(call.inputs[1], axis), builder.constant(call.inputs[0].shape[axis])});
}

constexpr Operation cross_entropy_op{
    {"cross_entropy"}, [](const Operation&, Builder& builder, const Call& call) -> Values {
      static const Formula loss("top, total, chosen", "top - chosen + log(total)");
      const SoftmaxParts parts = softmax_parts(builder, call.inputs[0], axis_bit(call.attributes[0]));
      const Value chosen = builder.gather(call.inputs[0], call.attributes[0], checked_labels(builder, call));
      return {builder.map(loss, call.dtype, {parts.top, parts.total, chosen})};
    }};

// Works the softmax out again, so that no second copy of the logits is kept. It checks the labels too, because a loss
// that is never read is never computed.
constexpr Operation cross_entropy_gradient{
    {"cross_entropy gradient"}, [](const Operation&, Builder& builder, const Call& call) -> Values {
      static const Formula matches(kernel::Prim::Equal);
      static const Formula gradient("weight, total, is_label, g", "(weight * (1 / total) - is_label) * g");
      const AxisMask classes = axis_bit(call.attributes[0]);
      const SoftmaxParts parts = softmax_parts(builder, call.inputs[0], classes);
      const Value is_label =
          builder.map(matches, bool_, {plan::positions(call.shape, classes), checked_labels(builder, call)}, int64);
      return {builder.map(gradient, call.dtype,
                          {parts.weights, parts.total, is_label, insert_axis(call.inputs[2], call.attributes[0])})};
    }};

Tensor reduced(const Tensor& losses, Reduction reduction) {
  if (reduction == Reduction::None) return losses;
  return reduction == Reduction::Mean ? mean(losses) : sum(losses);
}

}  // namespace

Tensor cross_entropy(const Tensor& logits, const Tensor& target, const LossOptions& options) {
  require_floating("cross_entropy", logits);
  const std::int64_t axis = logits.ndim() > 1 ? 1 : 0;
  if (logits.ndim() == 0 || logits.size(axis) == 0) {
    fail<ShapeError>("cross_entropy: logits of shape ", logits.shape(),
                     " have no classes; they must be [N, C, ...] or [C]");
  }
  if (is_floating(node_of(target, "cross_entropy")->dtype) && target.shape() == logits.shape()) {
    return reduced(-sum(target * log_softmax(logits, axis), axis), options.reduction);
  }
  const Shape shape = reduced_shape(logits.shape(), axis_bit(axis), false);
  if (target.shape() != shape) {
    fail<ShapeError>("cross_entropy: logits of shape ", logits.shape(), " need classes of shape ", shape, ", not ",
                     target.shape());
  }
  if (kind_rank(target.dtype()) != kind_rank(int64))
    fail<DTypeError>("cross_entropy: classes must be integers, not ", target.dtype());
  // The losses stay wide until they have been reduced.
  const Tensor losses = autograd::differentiable(
      "cross_entropy",
      Record(cross_entropy_op, shape, widened(logits.dtype())).inputs({logits, target}).attribute(axis).submit(),
      {logits}, {logits, target}, [axis](const autograd::Backward& backward) {
        return Record(cross_entropy_gradient, backward.input_shape, backward.saved[0].dtype())
            .inputs({backward.saved[0], backward.saved[1], backward.grad})
            .attribute(axis)
            .submit();
      });
  return reduced(losses, options.reduction).to(logits.dtype());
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
  const DType dtype = result_type(input.dtype(), target.dtype());
  return reduced(op(input.to(widened(dtype)), target), options.reduction).to(dtype);
}

}  // namespace frit
