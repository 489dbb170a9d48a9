#include "ops/array/complex_math.hpp"

#include <limits>
#include <numbers>

#include "ops/recording/axes.hpp"
#include "ops/recording/nan_check.hpp"

namespace frit::ops::complex_math {
namespace {

constexpr double inf = std::numeric_limits<double>::infinity();
constexpr double nan = std::numeric_limits<double>::quiet_NaN();
constexpr double half_pi = std::numbers::pi / 2;
using std::numbers::ln2;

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

// After Kahan's "Branch Cuts for Complex Elementary Functions". Both take the roots of 1 - z and 1 + z. Their imaginary
// parts differ only in sign.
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

}  // namespace

Parts parts_of(const ComplexCall& call, std::size_t operand) { return parts_of(call.operands[operand].to(call.dtype)); }
Parts parts_of(const Tensor& z) { return {real(z), imag(z)}; }

Parts choose(const Tensor& condition, const Parts& a, const Parts& b) {
  return {where(condition, a.re, b.re), where(condition, a.im, b.im)};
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

Parts inverse_sine(const Parts& z) { return InverseSines(z).sine; }
Parts inverse_cosine(const Parts& z) { return InverseSines(z).cosine; }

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

Tensor holomorphic(const ComplexCall& call, Parts (*value)(const Parts& z),
                   Tensor (*derivative)(const Tensor& z, const Tensor& y)) {
  const Tensor& z = call.operands[0];
  const Tensor y = opaque(call.name, {z}, [&] { return value(parts_of(z)); });
  return autograd::differentiable(call.name, y, {z}, {z, y}, [derivative](const autograd::Backward& backward) {
    return backward.grad * conj(derivative(backward.saved[0], backward.saved[1]));
  });
}

// A real factor or divisor acts on each part, which is cheaper and turns no infinity into NaN.
Tensor multiplied(const ComplexCall& call) {
  const Parts a = parts_of(call, 0);
  const Parts b = parts_of(call, 1);
  if (!is_complex(call.operands[0].dtype())) return b.scaled(a.re).joined();
  return (is_complex(call.operands[1].dtype()) ? product(a, b) : a.scaled(b.re)).joined();
}

Tensor divided(const ComplexCall& call) {
  const Tensor a = call.operands[0].to(call.dtype);
  const Tensor b = call.operands[1].to(call.dtype);
  if (!is_complex(call.operands[1].dtype())) return make_complex(real(a) / real(b), imag(a) / real(b));
  const Tensor y = opaque("divide", {a, b}, [&] { return quotient(parts_of(a), parts_of(b)); });
  return autograd::differentiable("divide", y, {a, b}, {b, y}, [](const autograd::Backward& backward) {
    const Tensor share = backward.grad / conj(backward.saved[0]);
    return backward.input == 0 ? share : -share * conj(backward.saved[1]);
  });
}

Tensor raised(const ComplexCall& call) {
  const Tensor a = call.operands[0].to(call.dtype);
  const Tensor b = call.operands[1].to(call.dtype);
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

}  // namespace frit::ops::complex_math
