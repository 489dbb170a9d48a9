#include "ops/array/scan.hpp"

#include "ops/recording/axes.hpp"
#include "ops/recording/operation_with.hpp"
#include "tracing/attributes.hpp"

namespace frit {
namespace {

using autograd::Backward;
using kernel::Prim;
using namespace ops;
using tracing::ScanAttributes;

Values lower_scan(Builder& builder, const Call& call, const ScanAttributes& attributes) {
  return {builder.scan(attributes.combine, attributes.axis, call.inputs[0], call.dtype)};
}

constexpr OperationWith<ScanAttributes> cumsum_op{{.name = "cumsum",
                                                   .complex = ComplexInputs::Componentwise,
                                                   .autocast = AutocastClass::Wide,
                                                   .traced_as = TracedAs::Cumsum},
                                                  lower_scan};
constexpr OperationWith<ScanAttributes> cumprod_op{{.name = "cumprod", .autocast = AutocastClass::Wide}, lower_scan};
constexpr OperationWith<ScanAttributes> running_extreme{{.name = "running extreme"}, lower_scan};

// `x` moved by `distance` towards the end of `axis`, or towards its start if that is negative.
Tensor shifted(const Tensor& x, std::int64_t axis, std::int64_t distance, Scalar fill) {
  const Tensor filler =
      full(with_size(x.shape(), axis, std::min(std::abs(distance), x.size(axis))), fill, beside(x, x.dtype()));
  if (distance > 0) return concat({filler, x[at_axis(axis, Slice{0, -distance})]}, axis);
  return concat({x[at_axis(axis, Slice{-distance})], filler}, axis);
}

Tensor running_sum(const Tensor& x, std::int64_t axis, DType dtype) {
  return autograd::differentiable("cumsum", scan(Prim::Add, x, axis, dtype), {x}, {}, [axis](const Backward& backward) {
    return flip(running_sum(flip(backward.grad, axis), axis, backward.grad.dtype()), axis);
  });
}

// The gradient is the product before each element times r, where r[i] = g[i] + x[i + 1] r[i + 1]. Solving that by
// doubling divides by nothing, so it holds at zeros, as do its own derivatives.
Tensor running_product(const Tensor& x, std::int64_t axis, DType dtype) {
  if (is_complex(dtype)) {
    Tensor result = x;
    for (std::int64_t reach = 1; reach < x.size(axis); reach *= 2)
      result = where(positions_along(x, axis) < reach, result, result * shifted(result, axis, reach, 1));
    return result;
  }
  return autograd::differentiable("cumprod", scan(Prim::Multiply, x, axis, dtype), {x}, {x},
                                  [axis](const Backward& backward) {
                                    const Tensor wide = backward.saved[0].to(widened(backward.grad.dtype()));
                                    Tensor sums = backward.grad.to(wide.dtype());
                                    Tensor factors = shifted(wide, axis, -1, 0);
                                    for (std::int64_t reach = 1; reach < wide.size(axis); reach *= 2) {
                                      sums = sums + factors * shifted(sums, axis, -reach, 0);
                                      factors = factors * shifted(factors, axis, -reach, 0);
                                    }
                                    return shifted(running_product(wide, axis, wide.dtype()), axis, 1, 1) * sums;
                                  });
}

Tensor cumulative(bool sums, const Tensor& x, std::int64_t axis, const CumulativeOptions& options) {
  axis = axis_of(sums ? "cumsum" : "cumprod", x, axis);
  const DType dtype = options.dtype.value_or(accumulated(sums ? cumsum_op : cumprod_op, x.dtype()));
  Tensor totals = (sums ? running_sum : running_product)(x.to(options.dtype.value_or(x.dtype())), axis, dtype);
  if (!options.include_initial) return totals;
  return concat({full(with_size(x.shape(), axis, 1), sums ? 0 : 1, beside(x, dtype)), totals}, axis);
}

ValuesAndIndices running_extremes(std::string_view op, Prim prim, const Tensor& x, std::int64_t axis) {
  axis = axis_of(op, x, axis);
  require_real(op, x);
  const Tensor plain = x.detach();
  const Tensor extremes = scan(prim, plain, axis, x.dtype());
  const Tensor records = where((plain == extremes) | isnan(plain), positions_along(x, axis), 0);
  const Tensor indices = scan(Prim::Maximum, records, axis, int64);
  return {autograd::is_recorded({x}) ? gather(x, axis, indices) : extremes, indices};
}

}  // namespace

Tensor ops::scan(Prim prim, const Tensor& x, std::int64_t axis, DType dtype) {
  const auto& other = prim == Prim::Multiply ? cumprod_op : running_extreme;
  return Record(prim == Prim::Add ? cumsum_op : other, x.shape(), dtype, {prim, axis}).input(x).submit();
}

Tensor cumsum(const Tensor& x, std::int64_t axis, const CumulativeOptions& options) {
  return cumulative(true, x, axis, options);
}

Tensor cumprod(const Tensor& x, std::int64_t axis, const CumulativeOptions& options) {
  return cumulative(false, x, axis, options);
}

ValuesAndIndices cummax(const Tensor& x, std::int64_t axis) {
  return running_extremes("cummax", Prim::Maximum, x, axis);
}
ValuesAndIndices cummin(const Tensor& x, std::int64_t axis) {
  return running_extremes("cummin", Prim::Minimum, x, axis);
}

// By doubling, since no one shift would keep all the exponentials in range.
Tensor logcumsumexp(const Tensor& x, std::int64_t axis) {
  axis = axis_of("logcumsumexp", x, axis);
  require_real("logcumsumexp", x);
  const DType dtype = is_floating(x.dtype()) ? x.dtype() : float32;
  Tensor sums = x.to(widened(dtype));
  for (std::int64_t reach = 1; reach < x.size(axis); reach *= 2) {
    const Tensor later = logaddexp(sums[at_axis(axis, Slice{reach})], sums[at_axis(axis, Slice{0, -reach})]);
    sums = concat({sums[at_axis(axis, Slice{0, reach})], later}, axis);
  }
  return sums.to(dtype);
}

Tensor diff(const Tensor& x, std::int64_t axis, std::int64_t order) {
  axis = axis_of("diff", x, axis);
  if (order < 0) fail<ValueError>("diff: the order ", order, " is negative");
  Tensor result = x;
  for (; order > 0 && result.size(axis) > 0; --order) {
    const Tensor later = result[at_axis(axis, Slice{1})];
    const Tensor earlier = result[at_axis(axis, Slice{0, -1})];
    result = x.dtype() == bool_ ? later != earlier : later - earlier;
  }
  return result;
}

}  // namespace frit
