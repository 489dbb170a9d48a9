// Element-wise functions of complex tensors, from real ones. Branch cuts and infinities are as in C and NumPy; the
// inverse functions follow Kahan's "Branch Cuts for Complex Elementary Functions".
#include <limits>
#include <map>
#include <numbers>

#include "ops/axes.hpp"
#include "ops/formula_op.hpp"
#include "ops/nan_check.hpp"
#include "core/placement.hpp"

namespace frit::ops {
namespace {

constexpr double inf = std::numeric_limits<double>::infinity();
constexpr double nan = std::numeric_limits<double>::quiet_NaN();
constexpr double half_pi = std::numbers::pi / 2;
using std::numbers::ln10;
using std::numbers::ln2;

struct Parts {
  Tensor re, im;

  [[nodiscard]] Tensor joined() const { return make_complex(re, im); }
  [[nodiscard]] Parts times_i() const { return {-im, re}; }
  [[nodiscard]] Parts over_i() const { return {im, -re}; }
  [[nodiscard]] Parts scaled(const Operand& factor) const { return {re * factor, im * factor}; }
  [[nodiscard]] Tensor is_infinite() const { return isinf(re) | isinf(im); }
  // Beyond this, 1 is lost beside the square.
  [[nodiscard]] Tensor is_huge() const { return (abs(re) > 1e9) | (abs(im) > 1e9); }
};

Parts parts_of(const Tensor& z) { return {real(z), imag(z)}; }

Parts choose(const Tensor& condition, const Parts& a, const Parts& b) {
  return {where(condition, a.re, b.re), where(condition, a.im, b.im)};
}

Parts product(const Parts& a, const Parts& b) { return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re}; }

// Smith's method, which squares nothing.
Parts quotient(const Parts& a, const Parts& b) {
  const Tensor flat = abs(b.re) >= abs(b.im);
  const Parts top = choose(flat, a, a.over_i());
  const Parts bottom = choose(flat, b, b.over_i());
  const Tensor ratio = bottom.im / bottom.re;
  const Tensor size = bottom.re + bottom.im * ratio;
  const Tensor zero = abs(b.re);
  return choose(bottom.re == 0, {a.re / zero, a.im / zero},
                {(top.re + top.im * ratio) / size, (top.im - top.re * ratio) / size});
}

// Halving the exponent keeps the factors finite up to where the result overflows.
Parts exponential(const Parts& z) {
  const Tensor half = exp(z.re * 0.5);
  const Tensor lost = isinf(z.re) & ~isfinite(z.im);
  const Parts limit{exp(z.re), where(z.re < 0, copysign(0.0, z.im), nan)};
  return choose(lost, limit, {half * cos(z.im) * half, where(z.im == 0, z.im, half * sin(z.im) * half)});
}

Parts exponential_less_one(const Parts& z) {
  const Parts whole = exponential(z);
  const Tensor near = expm1(z.re) * cos(z.im) - 2 * square(sin(z.im * 0.5));
  return {where(abs(z.re) < 1, where(near == 0, 0, near), whole.re - 1), whole.im};
}

Parts logarithm(const Parts& z) {
  const Tensor large = maximum(abs(z.re), abs(z.im));
  const Tensor small = minimum(abs(z.re), abs(z.im));
  const Tensor near_one = 0.5 * log1p((large - 1) * (large + 1) + square(small));
  const Tensor elsewhere = log(large) + 0.5 * log1p(square(where(large == 0, 0, small / large)));
  return {where(z.is_infinite(), inf, where((large > 0.5) & (large < 2), near_one, elsewhere)), atan2(z.im, z.re)};
}

Parts logarithm_of_one_plus(const Parts& z) {
  const Parts whole = logarithm({z.re + 1, z.im});
  return {where((abs(z.re) < 0.5) & (abs(z.im) < 0.5), 0.5 * log1p(z.re * (z.re + 2) + square(z.im)), whole.re),
          whole.im};
}

Parts root(const Parts& z) {
  const Tensor one = ones({}, beside(z.re, z.re.dtype()));
  const Tensor scale = where(z.is_huge(), one * 0.25, one * 0x1p14);
  const Parts scaled = z.scaled(square(scale));
  const Tensor large = sqrt((abs(scaled.re) + hypot(scaled.re, scaled.im)) * 0.5) / scale;
  const Tensor small = where(large == 0, 0, abs(z.im) / (2 * large));
  const Parts result = choose(z.re < 0, {small, large}, {large, small});
  return {where(isinf(z.im), inf, result.re), where(isinf(z.im), z.im, copysign(result.im, z.im))};
}

// a * b, where an exact zero wins over infinity and NaN.
Tensor firm_product(const Tensor& a, const Tensor& b) {
  return where((a == 0) | (b == 0), 0 * copysign(1, a) * copysign(1, b), a * b);
}

// (sinh or cosh of x) * factor, finite up to where the result overflows.
Tensor grown(const Tensor& x, const Tensor& factor, bool odd) {
  const Tensor half = exp(abs(x) * 0.5);
  const Tensor far = firm_product(half, factor) * (0.5 * half);
  return where((abs(x) > 20) & (factor != 0), odd ? far * sign(x) : far, firm_product(odd ? sinh(x) : cosh(x), factor));
}

Parts hyperbolic_sine(const Parts& z) {
  return {where(isinf(z.re) & ~isfinite(z.im), z.re, grown(z.re, cos(z.im), true)), grown(z.re, sin(z.im), false)};
}

Parts hyperbolic_cosine(const Parts& z) {
  return {where(isinf(z.re) & ~isfinite(z.im), inf, grown(z.re, cos(z.im), false)), grown(z.re, sin(z.im), true)};
}

Parts hyperbolic_tangent(const Parts& z) {
  const Tensor size = square(sinh(z.re)) + square(cos(z.im));
  const Tensor turn = sin(z.im) * cos(z.im);
  const Parts far{where(isinf(z.re) | isfinite(z.im), sign(z.re), nan),
                  where(isinf(z.re), copysign(0.0, z.im), 4 * turn * exp(-2 * abs(z.re)))};
  return choose(abs(z.re) > 20, far,
                {where(z.re == 0, z.re, sinh(z.re) * cosh(z.re) / size), where(z.im == 0, z.im, turn / size)});
}

// Both take the roots of 1 - z and 1 + z. Their imaginary parts differ only in sign.
struct InverseSines {
  explicit InverseSines(const Parts& z) {
    const Parts below = root({1 - z.re, -z.im});
    const Parts above = root({1 + z.re, z.im});
    const Tensor huge = z.is_huge();
    const Tensor height =
        copysign(where(huge, logarithm(z).re + ln2, asinh(below.re * above.im - below.im * above.re)), z.im);
    const Tensor run = where(huge, abs(z.im), below.re * above.re - below.im * above.im);
    sine = {where(z.re == 0, z.re, atan2(z.re, run)), height};
    cosine = {where(z.re == 0, half_pi, where(huge, atan2(abs(z.im), z.re), 2 * atan2(below.re, above.re))), -height};
  }
  Parts sine, cosine;
};

Parts inverse_hyperbolic_cosine(const Parts& z) {
  const Parts cosine = InverseSines(z).cosine;
  return {abs(cosine.im), copysign(cosine.re, z.im)};
}

Parts inverse_hyperbolic_tangent(const Parts& z) {
  const Tensor x = abs(z.re);
  const Tensor gap = hypot(1 - x, z.im);
  const Tensor size = hypot(x, z.im);
  const Tensor near = where(gap < 1e-9, 0.5 * (ln2 - log(gap)), 0.25 * log1p(4 * x / square(gap)));
  const Tensor re = where(z.is_infinite() | (x == 0), 0, where(z.is_huge(), x / size / size, near));
  const Tensor far = where(isnan(z.im) | (isnan(x) & isfinite(z.im)), nan, copysign(half_pi, z.im));
  return {copysign(re, z.re), where(z.is_huge(), far, 0.5 * atan2(2 * z.im, (1 - x) * (1 + x) - square(z.im)))};
}

// A holomorphic function, and its derivative from the argument `z` and the result `y`.
struct Function {
  Parts (*value)(const Parts& z);
  Tensor (*derivative)(const Tensor& z, const Tensor& y);
};

#define FRIT_FUNCTION(name, value, derivative)                                                          \
  {                                                                                                     \
    name, {                                                                                             \
      [](const Parts& z) -> Parts { return value; },                                                    \
          []([[maybe_unused]] const Tensor& z, [[maybe_unused]] const Tensor& y) { return derivative; } \
    }                                                                                                   \
  }

const std::map<std::string_view, Function>& functions() {
  static const std::map<std::string_view, Function> table{
      FRIT_FUNCTION("exp", exponential(z), y),
      FRIT_FUNCTION("exp2", exponential(z.scaled(ln2)), ln2 * y),
      FRIT_FUNCTION("expm1", exponential_less_one(z), exp(z)),
      FRIT_FUNCTION("log", logarithm(z), 1 / z),
      FRIT_FUNCTION("log2", logarithm(z).scaled(1 / ln2), 1 / ln2 / z),
      FRIT_FUNCTION("log10", logarithm(z).scaled(1 / ln10), 1 / ln10 / z),
      FRIT_FUNCTION("log1p", logarithm_of_one_plus(z), 1 / (1 + z)),
      FRIT_FUNCTION("sqrt", root(z), 0.5 / y),
      FRIT_FUNCTION("sinh", hyperbolic_sine(z), cosh(z)),
      FRIT_FUNCTION("cosh", hyperbolic_cosine(z), sinh(z)),
      FRIT_FUNCTION("tanh", hyperbolic_tangent(z), 1 - square(y)),
      FRIT_FUNCTION("sin", hyperbolic_sine(z.times_i()).over_i(), cos(z)),
      FRIT_FUNCTION("cos", hyperbolic_cosine(z.times_i()), -sin(z)),
      FRIT_FUNCTION("tan", hyperbolic_tangent(z.times_i()).over_i(), 1 + square(y)),
      FRIT_FUNCTION("asin", InverseSines(z).sine, rsqrt(1 - square(z))),
      FRIT_FUNCTION("acos", InverseSines(z).cosine, -rsqrt(1 - square(z))),
      FRIT_FUNCTION("atan", inverse_hyperbolic_tangent(z.times_i()).over_i(), 1 / (1 + square(z))),
      FRIT_FUNCTION("asinh", InverseSines(z.times_i()).sine.over_i(), rsqrt(1 + square(z))),
      FRIT_FUNCTION("acosh", inverse_hyperbolic_cosine(z), rsqrt(z - 1) * rsqrt(z + 1)),
      FRIT_FUNCTION("atanh", inverse_hyperbolic_tangent(z), 1 / (1 - square(z))),
  };
  return table;
}

// The branches that are not chosen may hold NaN, so neither the tape nor the hunt for NaN looks inside.
template <class Compute>
Tensor opaque(std::string_view op, TensorList inputs, Compute compute) {
  Tensor result;
  {
    const NoGrad guard;
    const Blame unchecked(Blame::Role::Nobody);
    result = compute().joined();
  }
  NanCheck::raise_if_new(op, inputs, result);
  return result;
}

Tensor divided(const Tensor& a, const Tensor& b) {
  const Tensor y = opaque("divide", {a, b}, [&] { return quotient(parts_of(a), parts_of(b)); });
  return autograd::differentiable("divide", y, {a, b}, {b, y}, [](const autograd::Backward& backward) {
    const Tensor share = backward.grad / conj(backward.saved[0]);
    return backward.input == 0 ? share : -share * conj(backward.saved[1]);
  });
}

Tensor raised(const Tensor& a, const Tensor& b) {
  const Tensor y = opaque("pow", {a, b}, [&] {
    const Tensor zero = zeros({}, beside(a, component(a.dtype())));
    const Parts general = exponential(product(parts_of(b), logarithm(parts_of(a))));
    return choose(b == 0, {zero + 1, zero}, choose((a == 0) & (real(b) > 0), {zero, zero}, general));
  });
  return autograd::differentiable("pow", y, {a, b}, {a, b, y}, [](const autograd::Backward& backward) {
    const auto& [base, power, result] = std::tie(backward.saved[0], backward.saved[1], backward.saved[2]);
    return backward.grad * conj(backward.input == 0 ? where(power == 0, 0, power * pow(base, power - 1))
                                                    : where(base == 0, 0, result * log(base)));
  });
}

Tensor apply_unary(std::string_view op, const Tensor& z) {
  if (const auto found = functions().find(op); found != functions().end()) {
    const Function function = found->second;
    const Tensor y = opaque(op, {z}, [&] { return function.value(parts_of(z)); });
    return autograd::differentiable(op, y, {z}, {z, y}, [function](const autograd::Backward& backward) {
      return backward.grad * conj(function.derivative(backward.saved[0], backward.saved[1]));
    });
  }
  if (op == "square") return z * z;
  if (op == "reciprocal") return 1 / z;
  if (op == "rsqrt") return 1 / sqrt(z);
  if (op == "sign") return where(z == 0, 0, z / where(z == 0, 1, abs(z)));
  const Parts x = parts_of(z);
  if (op == "negative") return make_complex(-x.re, -x.im);
  if (op == "round") return make_complex(round(x.re), round(x.im));
  if (op == "abs") return hypot(x.re, x.im);
  if (op == "isnan") return isnan(x.re) | isnan(x.im);
  if (op == "isinf") return x.is_infinite();
  if (op == "isfinite") return isfinite(x.re) & isfinite(x.im);
  return op == "logical_not" ? z == 0 : Tensor();
}

// A real factor or divisor acts on each part, which is cheaper and turns no infinity into NaN.
Tensor apply_binary(std::string_view op, const Tensor& a, const Tensor& b, DType dtype) {
  if (op == "divide" && is_complex(b.dtype())) return divided(a.to(dtype), b.to(dtype));
  if (op == "pow") return raised(a.to(dtype), b.to(dtype));
  const Parts x = parts_of(a.to(dtype));
  const Parts y = parts_of(b.to(dtype));
  if (op == "add") return make_complex(x.re + y.re, x.im + y.im);
  if (op == "subtract") return make_complex(x.re - y.re, x.im - y.im);
  if (op == "divide") return make_complex(x.re / y.re, x.im / y.re);
  if (op == "equal") return (x.re == y.re) & (x.im == y.im);
  if (op == "not_equal") return (x.re != y.re) | (x.im != y.im);
  if (op != "multiply") return {};
  if (is_complex(a.dtype()) && is_complex(b.dtype())) return product(x, y).joined();
  return (is_complex(a.dtype()) ? x.scaled(y.re) : y.scaled(x.re)).joined();
}

}  // namespace

Tensor apply_complex(std::string_view op, FormulaOp::Operands operands, DType dtype) {
  std::optional<Device> placed;
  for (const Operand* operand : operands) {
    if (!operand->is_number()) placed = leading_device(placed.value_or(Device()), operand->tensor().device());
  }
  const Device device = placed.value_or(default_device());
  Tensors inputs;
  for (const Operand* operand : operands) {
    const DType own = is_complex(operand->number().dtype()) ? dtype : component(dtype);
    inputs.push_back(operand->is_number() ? full({}, operand->number(), {own, device}) : operand->tensor());
  }
  Tensor result;
  if (inputs.size() == 1) result = apply_unary(op, inputs[0]);
  if (inputs.size() == 2) result = apply_binary(op, inputs[0], inputs[1], dtype);
  if (op == "where") result = choose(inputs[0], parts_of(inputs[1].to(dtype)), parts_of(inputs[2].to(dtype))).joined();
  if (!result.defined()) refuse_complex(op);
  return result;
}

}  // namespace frit::ops
