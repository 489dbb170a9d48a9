#include "frit/ops/reduction.hpp"

#include <algorithm>

#include "ops/array/scaling.hpp"
#include "ops/array/scan.hpp"
#include "ops/recording/autocast.hpp"
#include "ops/recording/axes.hpp"
#include "ops/recording/formula_op.hpp"
#include "ops/recording/operation_with.hpp"
#include "ops/recording/tracer.hpp"

namespace frit {
namespace {

using autograd::Backward;
using autograd::differentiable;
using kernel::Formula;
using kernel::Prim;
using namespace ops;
using tracing::OverAxes;
using ReductionOp = OperationWith<OverAxes>;

template <Prim prim>
Values lower_reduction(Builder& builder, const Call& call, const OverAxes& attributes) {
  return {builder.reduce(prim, attributes.axes, Formula::copy(), call.dtype, call.inputs)};
}

template <Prim prim>
Values lower_position(Builder& builder, const Call& call, const OverAxes& attributes) {
  static const Formula is_best("x, best", "(x == best) | (x != x)");
  static const Formula candidate("is_best, position, count", "where(is_best, position, count)");
  const Value& x = call.inputs[0];
  const AxisMask axes = attributes.axes;
  const Value found = builder.map(is_best, bool_, {x, builder.reduce(prim, axes, x)}, x.dtype);
  const std::int64_t count = extent(x.shape, axes);
  return {builder.reduce(Prim::Minimum, axes, candidate, count <= INT32_MAX ? int32 : int64,
                         {found, plan::positions(x.shape, axes), builder.constant(count)})};
}

constexpr ReductionOp sum_op{{.name = "sum",
                              .complex = ComplexInputs::Componentwise,
                              .autocast = AutocastClass::Wide,
                              .traced_as = TracedAs::Sum},
                             lower_reduction<Prim::Add>};
constexpr ReductionOp prod_op{{.name = "prod", .autocast = AutocastClass::Wide, .traced_as = TracedAs::Prod},
                              lower_reduction<Prim::Multiply>};
constexpr ReductionOp max_op{{.name = "max", .traced_as = TracedAs::Max}, lower_reduction<Prim::Maximum>};
constexpr ReductionOp min_op{{.name = "min", .traced_as = TracedAs::Min}, lower_reduction<Prim::Minimum>};
constexpr ReductionOp any_op{{.name = "any", .traced_as = TracedAs::Any}, lower_reduction<Prim::Maximum>};
constexpr ReductionOp all_op{{.name = "all", .traced_as = TracedAs::All}, lower_reduction<Prim::Minimum>};
constexpr ReductionOp argmax_op{{.name = "argmax", .traced_as = TracedAs::ArgMax}, lower_position<Prim::Maximum>};
constexpr ReductionOp argmin_op{{.name = "argmin", .traced_as = TracedAs::ArgMin}, lower_position<Prim::Minimum>};
constexpr Op mean_op{.name = "mean", .traced_as = TracedAs::Mean};
constexpr Op logsumexp_op{.name = "logsumexp", .autocast = AutocastClass::Wide};

AxisMask mask_of(std::string_view op, const Tensor& x, const Axes& axes) {
  return normalize_axes(op, axes, node_of(x, op)->shape.size());
}

Tensor record(const ReductionOp& op, const Tensor& x, AxisMask axes, bool keepdims, DType dtype) {
  return Record(op, reduced_shape(x.shape(), axes, keepdims), dtype, {axes}).input(x).submit();
}

// A reduced tensor, with the reduced axes back so that it broadcasts against the input.
Tensor unreduced(const Tensor& reduced, const Backward& backward, AxisMask axes) {
  return reshape(reduced, reduced_shape(backward.input_shape, axes));
}

// Neighbouring halves are multiplied until one element is left.
Tensor product_by_halves(const Tensor& x, AxisMask axes) {
  Tensor rest = joined_last(x, axes);
  while (rest.size(-1) != 1) {
    const std::int64_t half = std::max<std::int64_t>(ceil_div(rest.size(-1), 2), 1);
    const Tensor ones = full(with_size(rest.shape(), -1, 2 * half - rest.size(-1)), 1, beside(x, x.dtype()));
    if (ones.size(-1) > 0) rest = concat({rest, ones}, -1);
    rest = rest[{ellipsis, Slice{0, half}}] * rest[{ellipsis, Slice{half}}];
  }
  return rest;
}

// The product of the other elements, as that of those before times that of those after. Its derivatives are right at
// zeros too.
Tensor product_of_others(const Tensor& x, AxisMask axes) {
  const Tensor rows = joined_last(x, axes);
  const auto before = [](const Tensor& row) {
    return cumprod(row, -1, {.include_initial = true})[{ellipsis, Slice{0, -1}}];
  };
  std::vector<std::int64_t> places;
  std::vector<std::int64_t> last;
  Shape shape = reduced_shape(x.shape(), axes, false);
  for (std::int64_t axis = 0; axis < x.ndim(); ++axis) {
    if (!has_axis(axes, axis)) continue;
    places.push_back(axis);
    last.push_back(std::ssize(shape));
    shape.push_back(x.size(axis));
  }
  return moveaxis(reshape(before(rows) * flip(before(flip(rows, -1)), -1), shape), last, places);
}

Tensor sum_as(const Tensor& x, AxisMask axes, bool keepdims, DType dtype) {
  return differentiable("sum", record(sum_op, x, axes, keepdims, dtype), {x}, {}, [axes](const Backward& backward) {
    return broadcast_to(unreduced(backward.grad, backward, axes), backward.input_shape);
  });
}

Tensor wide_mean(const Tensor& x, AxisMask axes, bool keepdims, double correction = 0) {
  const auto describe = [&] { return correction == 0 ? std::optional(TracedCall({x}, OverAxes{axes})) : std::nullopt; };
  return traced(mean_op, describe, [&] {
    const double count = std::max(static_cast<double>(extent(x.shape(), axes)) - correction, 0.0);
    return sum_as(x, axes, keepdims, widened(inexact(x.dtype()))) / count;
  });
}

ScaledSquares wide_variance(std::string_view op, const Tensor& x, const Axes& axes, const VarianceOptions& options) {
  const AxisMask mask = mask_of(op, x, axes);
  const Tensor wide = x.to(widened(inexact(x.dtype())));
  const Tensor centred = wide - wide_mean(wide, mask, true);
  const auto as_mean = [&]() -> ScaledSquares {  // The count may depend on an exported graph's inputs.
    return {wide_mean(square(centred), mask, options.keepdims, options.correction), ones({}, beside(wide))};
  };
  return decomposed_in_traces(as_mean, [&]() -> ScaledSquares {
    const auto [total, unit] = sum_of_squares(centred, axes, options.keepdims);
    return {total / std::max(static_cast<double>(extent(x.shape(), mask)) - options.correction, 0.0), unit};
  });
}

void require_elements(std::string_view op, const Tensor& x, AxisMask axes) {
  if (extent(x.shape(), axes) == 0)
    fail<ShapeError>(op, ": there is nothing to choose from along an empty axis of shape ", x.shape());
}

Tensor extreme(const ReductionOp& op, const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  const AxisMask mask = mask_of(op.name, x, axes);
  require_elements(op.name, x, mask);
  const Tensor y = record(op, x, mask, options.keepdims, x.dtype());
  return differentiable(op.name, y, {x}, {x, y}, [mask](const Backward& backward) {
    const Tensor chosen = backward.saved[0] == unreduced(backward.saved[1], backward, mask);
    return chosen *
           (unreduced(backward.grad, backward, mask) / sum_as(chosen, mask, true, widened(backward.grad.dtype())));
  });
}

Tensor position(const ReductionOp& op, const Tensor& x, std::optional<std::int64_t> axis,
                const ReduceOptions& options) {
  const AxisMask mask = mask_of(op.name, x, axis ? Axes(*axis) : Axes());
  require_elements(op.name, x, mask);
  return record(op, x, mask, options.keepdims, int64);
}

}  // namespace

DType ops::accumulated(const Op& op, DType dtype) {
  if (is_inexact(dtype)) return autocast(op, dtype);
  return is_unsigned(dtype) ? uint64 : int64;
}

Tensor sum(const Tensor& x, const Axes& axes, const SumOptions& options) {
  const AxisMask mask = mask_of("sum", x, axes);
  return sum_as(x.to(options.dtype.value_or(x.dtype())), mask, options.keepdims,
                options.dtype.value_or(accumulated(sum_op, x.dtype())));
}

Tensor count_nonzero(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  const AxisMask mask = mask_of("count_nonzero", x, axes);
  return sum_as(x.to(bool_), mask, options.keepdims, int64);
}

Tensor logsumexp(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  const AxisMask mask = mask_of("logsumexp", x, axes);
  require_real("logsumexp", x);
  const DType dtype = autocast(logsumexp_op, inexact(x.dtype()));
  const Tensor wide = x.to(widened(dtype));
  const Tensor top = nan_to_num(record(max_op, wide, mask, true, wide.dtype()), {0, 0, 0});
  const Tensor result = log(sum_as(exp(wide - top), mask, true, wide.dtype())) + top;
  return reshape(result.to(dtype), reduced_shape(x.shape(), mask, options.keepdims));
}

Tensor prod(const Tensor& x, const Axes& axes, const SumOptions& options) {
  const AxisMask mask = mask_of("prod", x, axes);
  const DType dtype = options.dtype.value_or(accumulated(prod_op, x.dtype()));
  const Tensor items = x.to(options.dtype.value_or(x.dtype()));
  if (is_complex(dtype))
    return reshape(product_by_halves(items, mask), reduced_shape(x.shape(), mask, options.keepdims));
  return differentiable("prod", record(prod_op, items, mask, options.keepdims, dtype), {items}, {items},
                        [mask](const Backward& backward) {
                          // The product of the others, without dividing by a zero.
                          const Tensor wide = backward.saved[0].to(widened(backward.grad.dtype()));
                          if (is_grad_enabled())
                            return product_of_others(wide, mask) * unreduced(backward.grad, backward, mask);
                          const Tensor is_zero = wide == 0;
                          const Tensor factors = where(is_zero, 1, wide);
                          const Tensor others = record(prod_op, factors, mask, true, wide.dtype()) / factors;
                          return where(sum_as(is_zero, mask, true, int64) == is_zero, others, 0) *
                                 unreduced(backward.grad, backward, mask);
                        });
}

Tensor mean(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  return wide_mean(x, mask_of("mean", x, axes), options.keepdims).to(inexact(x.dtype()));
}

Tensor var(const Tensor& x, const Axes& axes, const VarianceOptions& options) {
  const auto [variance, unit] = wide_variance("var", x, axes, options);
  return (variance * unit * unit).to(component(inexact(x.dtype())));
}

Tensor stddev(const Tensor& x, const Axes& axes, const VarianceOptions& options) {
  static const FormulaOp root("std", kernel::Accepts::Floats, "x", "sqrt(x)", {"where(y == 0, 0, g / (2 * y))"});
  const auto [variance, unit] = wide_variance("std", x, axes, options);
  return (root(variance) * unit).to(component(inexact(x.dtype())));
}

Tensor max(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  return extreme(max_op, x, axes, options);
}
Tensor min(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  return extreme(min_op, x, axes, options);
}

Tensor any(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  return record(any_op, is_complex(x.dtype()) ? x != 0 : x, mask_of("any", x, axes), options.keepdims, bool_);
}

Tensor all(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  return record(all_op, is_complex(x.dtype()) ? x != 0 : x, mask_of("all", x, axes), options.keepdims, bool_);
}

Tensor argmax(const Tensor& x, std::optional<std::int64_t> axis, const ReduceOptions& options) {
  return position(argmax_op, x, axis, options);
}
Tensor argmin(const Tensor& x, std::optional<std::int64_t> axis, const ReduceOptions& options) {
  return position(argmin_op, x, axis, options);
}

}  // namespace frit
