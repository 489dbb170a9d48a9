#include "frit/ops/reduction.hpp"

#include <algorithm>

#include "autograd/tape.hpp"
#include "core/dtype.hpp"
#include "frit/ops.hpp"
#include "ops/autocast.hpp"
#include "ops/formula_op.hpp"

namespace frit {
namespace {

using autograd::Backward;
using autograd::differentiable;
using kernel::Formula;
using kernel::Prim;
using namespace ops;

// The only attribute of each operation here is the mask of the reduced axes.
template <Prim prim>
Values lower_reduction(const Operation&, Builder& builder, const Call& call) {
  return {builder.reduce(prim, call.attributes[0], Formula::copy(), call.dtype, call.inputs)};
}

template <Prim prim>
Values lower_position(const Operation&, Builder& builder, const Call& call) {
  static const Formula is_best("x, best", "(x == best) | (x != x)");
  static const Formula candidate("is_best, position, count", "where(is_best, position, count)");
  const Value& x = call.inputs[0];
  const AxisMask axes = call.attributes[0];
  const Value found = builder.map(is_best, bool_, {x, builder.reduce(prim, axes, x)}, x.dtype);
  const std::int64_t count = extent(x.shape, axes);
  return {builder.reduce(Prim::Minimum, axes, candidate, count <= INT32_MAX ? int32 : int64,
                         {found, plan::positions(x.shape, axes), builder.constant(count)})};
}

constexpr Operation sum_op{{"sum"}, lower_reduction<Prim::Add>};
constexpr Operation prod_op{{"prod"}, lower_reduction<Prim::Multiply>};
constexpr Operation max_op{{"max"}, lower_reduction<Prim::Maximum>};
constexpr Operation min_op{{"min"}, lower_reduction<Prim::Minimum>};
constexpr Operation any_op{{"any"}, lower_reduction<Prim::Maximum>};
constexpr Operation all_op{{"all"}, lower_reduction<Prim::Minimum>};
constexpr Operation argmax_op{{"argmax"}, lower_position<Prim::Maximum>};
constexpr Operation argmin_op{{"argmin"}, lower_position<Prim::Minimum>};

AxisMask mask_of(std::string_view op, const Tensor& x, const Axes& axes) {
  return normalize_axes(op, axes, node_of(x, op)->shape.size());
}

Tensor record(const Operation& op, const Tensor& x, AxisMask axes, bool keepdims, DType dtype) {
  return Record(op, reduced_shape(x.shape(), axes, keepdims), dtype)
      .input(x)
      .attribute(static_cast<std::int64_t>(axes))
      .submit();
}

// A reduced tensor, with the reduced axes back so that it broadcasts against the input.
Tensor unreduced(const Tensor& reduced, const Backward& backward, AxisMask axes) {
  return reshape(reduced, reduced_shape(backward.input_shape, axes));
}

DType accumulated(DType dtype) { return is_floating(dtype) ? autocast_wide(dtype) : int64; }
DType averaged(DType dtype) { return is_floating(dtype) ? dtype : float32; }

Tensor sum_as(const Tensor& x, AxisMask axes, bool keepdims, DType dtype) {
  return differentiable("sum", record(sum_op, x, axes, keepdims, dtype), {x}, {}, [axes](const Backward& backward) {
    return broadcast_to(unreduced(backward.grad, backward, axes), backward.input_shape);
  });
}

Tensor wide_mean(const Tensor& x, AxisMask axes, bool keepdims, double correction = 0) {
  const double count = std::max(static_cast<double>(extent(x.shape(), axes)) - correction, 0.0);
  return sum_as(x, axes, keepdims, widened(averaged(x.dtype()))) / count;
}

Tensor wide_variance(std::string_view op, const Tensor& x, const Axes& axes, const VarianceOptions& options) {
  const AxisMask mask = mask_of(op, x, axes);
  const Tensor wide = x.to(widened(averaged(x.dtype())));
  return wide_mean(square(wide - wide_mean(wide, mask, true)), mask, options.keepdims, options.correction);
}

void require_elements(std::string_view op, const Tensor& x, AxisMask axes) {
  if (extent(x.shape(), axes) == 0)
    fail<ShapeError>(op, ": there is nothing to choose from along an empty axis of shape ", x.shape());
}

Tensor extreme(const Operation& op, const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  const AxisMask mask = mask_of(op.name, x, axes);
  require_elements(op.name, x, mask);
  const Tensor y = record(op, x, mask, options.keepdims, x.dtype());
  return differentiable(op.name, y, {x}, {x, y}, [mask](const Backward& backward) {
    const Tensor chosen = backward.saved[0] == unreduced(backward.saved[1], backward, mask);
    return chosen *
           (unreduced(backward.grad, backward, mask) / sum_as(chosen, mask, true, widened(backward.grad.dtype())));
  });
}

Tensor position(const Operation& op, const Tensor& x, std::optional<std::int64_t> axis, const ReduceOptions& options) {
  const AxisMask mask = mask_of(op.name, x, axis ? Axes(*axis) : Axes());
  require_elements(op.name, x, mask);
  return record(op, x, mask, options.keepdims, int64);
}

}  // namespace

Tensor sum(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  const AxisMask mask = mask_of("sum", x, axes);
  return sum_as(x, mask, options.keepdims, accumulated(x.dtype()));
}

Tensor prod(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  const AxisMask mask = mask_of("prod", x, axes);
  return differentiable("prod", record(prod_op, x, mask, options.keepdims, accumulated(x.dtype())), {x}, {x},
                        [mask](const Backward& backward) {
                          // The product of the others, without dividing by a zero.
                          const Tensor wide = backward.saved[0].to(widened(backward.grad.dtype()));
                          const Tensor is_zero = wide == 0;
                          const Tensor factors = where(is_zero, 1, wide);
                          const Tensor others = record(prod_op, factors, mask, true, wide.dtype()) / factors;
                          return where(sum_as(is_zero, mask, true, int64) == is_zero, others, 0) *
                                 unreduced(backward.grad, backward, mask);
                        });
}

Tensor mean(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  return wide_mean(x, mask_of("mean", x, axes), options.keepdims).to(averaged(x.dtype()));
}

Tensor var(const Tensor& x, const Axes& axes, const VarianceOptions& options) {
  return wide_variance("var", x, axes, options).to(averaged(x.dtype()));
}

Tensor stddev(const Tensor& x, const Axes& axes, const VarianceOptions& options) {
  static const FormulaOp root("std", kernel::Accepts::Floats, "x", "sqrt(x)", {"where(y == 0, 0, g / (2 * y))"});
  return root(wide_variance("std", x, axes, options)).to(averaged(x.dtype()));
}

Tensor max(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  return extreme(max_op, x, axes, options);
}
Tensor min(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  return extreme(min_op, x, axes, options);
}

Tensor any(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  return record(any_op, x, mask_of("any", x, axes), options.keepdims, bool_);
}

Tensor all(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  return record(all_op, x, mask_of("all", x, axes), options.keepdims, bool_);
}

Tensor argmax(const Tensor& x, std::optional<std::int64_t> axis, const ReduceOptions& options) {
  return position(argmax_op, x, axis, options);
}
Tensor argmin(const Tensor& x, std::optional<std::int64_t> axis, const ReduceOptions& options) {
  return position(argmin_op, x, axis, options);
}

}  // namespace frit
