// Functions that look at how floating-point numbers are stored.
#include "ops/recording/axes.hpp"
#include "ops/recording/formula_op.hpp"
#include "ops/recording/nan_check.hpp"

namespace frit {

using namespace ops;

Tensor bitcast(const Tensor& x, DType dtype) {
  static constexpr Operation op{{"bitcast"}, [](Builder& builder, const Call& call) -> Values {
                                  return {builder.bitcast(call.inputs[0], call.dtype)};
                                }};
  const DType own = node_of(x, op.name)->dtype;
  if (item_size(own) != item_size(dtype)) fail<DTypeError>("bitcast: ", own, " and ", dtype, " differ in size");
  if (own == dtype) return x.detach();
  return Record(op, x.shape(), dtype).input(x).submit();
}

// On the bits, since a GPU may take subnormal numbers for zero.
Tensor nextafter(const Operand& a, const Operand& b) {
  auto [from, to] = promoted("nextafter", a, b);
  require_real("nextafter", from);
  const DType dtype = inexact(from.dtype());
  const DType integer = integer_like(dtype);
  const IntegerInfo limits = iinfo(integer);
  from = from.to(dtype);
  const Tensor start = bitcast(from, integer);
  const Tensor goal = bitcast(to.to(dtype), integer);
  const auto ordered = [&](const Tensor& bits) { return where(bits < 0, -(bits & limits.max), bits); };
  const Tensor away = (ordered(goal) > ordered(start)) == (start >= 0);
  const Tensor next = where(ordered(start) == 0, (goal & limits.min) | 1, where(away, start + 1, start - 1));
  const Tensor bits = where(isnan(from), start, where(isnan(to) | (ordered(goal) == ordered(start)), goal, next));
  return autograd::differentiable("nextafter", bitcast(bits, dtype), {from}, {}, autograd::pass_through);
}

Tensor nan_to_num(const Tensor& x, const NanToNumOptions& options) {
  static const FormulaOp op("nan_to_num", kernel::Accepts::Floats, "x, zero, high, low",
                            "where(x != x, zero, where(x == inf, high, where(x == -inf, low, x)))");
  const DType dtype = node_of(x, op.name)->dtype;
  if (!is_inexact(dtype)) return x;
  if (is_complex(dtype)) return make_complex(nan_to_num(real(x), options), nan_to_num(imag(x), options));
  return op(x, options.nan, options.posinf.value_or(finfo(dtype).max), options.neginf.value_or(finfo(dtype).min));
}

Tensor isclose(const Operand& a, const Operand& b, const IsCloseOptions& options) {
  const Blame unchecked(Blame::Role::Nobody);
  const NoGrad guard;
  const auto [first, second] = promoted("isclose", a, b);
  const Tensor x = first.to(widened(inexact(first.dtype())));
  const Tensor y = second.to(x.dtype());
  const Tensor close = (first == second) | (isfinite(y) & (abs(x - y) <= options.atol + options.rtol * abs(y)));
  return options.equal_nan ? close | (isnan(x) & isnan(y)) : close;
}

}  // namespace frit
