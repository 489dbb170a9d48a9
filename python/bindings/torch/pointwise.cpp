// Element-wise operations, and the gradients that ATen has for them.
#include <cmath>
#include <frit/special.hpp>

#include "table.hpp"

namespace frit::aten {
namespace {

using detail::Pointwise;
using Binary = Tensor (*)(const Operand&, const Operand&);

template <Binary function>
Tensor promoted(const Value& a, const Value& b) {
  const DType dtype = common_dtype({a, b});
  return function(a.in(dtype), b.in(dtype));
}

template <Binary function>
Tensor of_floats(const Value& a, const Value& b) {
  const DType dtype = floating(common_dtype({a, b}));
  return function(a.in(dtype), b.in(dtype));
}

template <Tensor (*function)(const Tensor&)>
Tensor of_float(const Tensor& x) {
  return function(x.to(floating(x.dtype())));
}

// A NaN gives way to the other operand.
template <Binary function>
Tensor without_nan(const Value& a, const Value& b) {
  const DType dtype = common_dtype({a, b});
  const Tensor first = a.to(dtype);
  const Tensor second = b.to(dtype);
  return where(isnan(first), second, where(isnan(second), first, function(first, second)));
}

Tensor add_scaled(const Value& a, const Value& b, Scalar alpha) {
  static const Pointwise scaled_sum("add", "a, b, alpha", "a + b * alpha");
  if (is_one(alpha)) return promoted<add>(a, b);
  const DType dtype = common_dtype({a, b});
  require(kind_of(alpha.dtype()) <= std::max(kind_of(dtype), 1));
  return is_floating(dtype) ? scaled_sum(a.in(dtype), b.in(dtype), alpha) : a.in(dtype) + b.to(dtype) * alpha;
}

Results add_or_collect(const Summand& a, const Summand& b, Scalar alpha) {
  const auto example = [](const Summand& x) -> const Tensor& {
    return x.slices ? x.slices->parts[0].value : x.value.tensor;
  };
  const auto shape = [&](const Summand& x) -> const Shape& { return x.slices ? x.slices->shape : example(x).shape(); };
  const bool collects = (a.slices || b.slices) && is_one(alpha) && example(a).defined() && example(b).defined() &&
                        shape(a) == shape(b) && example(a).dtype() == example(b).dtype() &&
                        example(a).device() == example(b).device();
  if (!collects) return {add_scaled(a.read(), b.read(), alpha)};
  auto sum = a.is_target ? a.slices : std::make_shared<SliceSum>(a.slices ? *a.slices : SliceSum::of(a.value.tensor));
  sum->add(b.slices ? *b.slices : SliceSum::of(b.value.tensor));
  return {sum};
}

Tensor subtract_scaled(const Value& a, const Value& b, Scalar alpha) {
  if (is_one(alpha)) return promoted<subtract>(a, b);
  require(!is_complex(alpha.dtype()));
  return add_scaled(a, b, is_floating(alpha.dtype()) ? Scalar(-alpha.as<double>()) : Scalar(-alpha.as<Int>()));
}

// The remainder with the sign of `a`.
Tensor fmod(const Value& a, const Value& b) {
  static const Pointwise of_reals("fmod", "a, b", "copysign(remainder(abs(a), abs(b)), a)");
  const DType dtype = common_dtype({a, b});
  if (is_floating(dtype)) return of_reals(a.in(dtype), b.in(dtype));
  const Tensor rest = remainder(a.in(dtype), b.in(dtype));
  return where((rest != 0) & ((a.to(dtype) < 0) != (rest < 0)), rest - b.in(dtype), rest);
}

Tensor divide_rounded(const Value& a, const Value& b, std::string_view rounding) {
  if (rounding.empty()) return of_floats<divide>(a, b);
  if (rounding == "floor") {
    static const Pointwise of_reals("floor_divide", "a, b", "floor_divide(a, b)");
    const DType dtype = common_dtype({a, b});
    return is_floating(dtype) ? of_reals(a.in(dtype), b.in(dtype)) : floor_divide(a.in(dtype), b.in(dtype));
  }
  require(rounding == "trunc");
  const DType dtype = common_dtype({a, b});
  if (is_floating(dtype)) return trunc(promoted<divide>(a, b));
  return floor_divide(a.in(dtype)-fmod(a, b), b.in(dtype));
}

// Whole and half powers are common, and far cheaper than a logarithm and an exponential.
Tensor power(const Value& a, const Value& b) {
  static const Pointwise cube("pow", "x", "x * x * x");
  static const Pointwise inverse_square("pow", "x", "1 / (x * x)");
  const DType dtype = common_dtype({a, b});
  if (b.is_number() && !a.is_number() && is_floating(dtype)) {
    Tensor x = a.to(dtype);
    const auto exponent = b.number.as<double>();
    if (exponent == 1) return x;
    if (exponent == 3) return cube(x);
    if (exponent == 0.5) return sqrt(x);
    if (exponent == -0.5) return rsqrt(x);
    if (exponent == -1) return reciprocal(x);
    if (exponent == -2) return inverse_square(x);
  }
  return pow(a.in(dtype), b.in(dtype));
}

Tensor clamp(const Value& x, const std::optional<Value>& low, const std::optional<Value>& high) {
  require(low || high);
  const DType dtype = common_dtype({x, low ? *low : x, high ? *high : x});
  Tensor result = x.to(dtype);
  if (low) result = clip(result, Operand(low->in(dtype)));
  return high ? clip(result, std::nullopt, Operand(high->in(dtype))) : result;
}

// A mean is exact at both ends.
Tensor lerp(const Tensor& start, const Value& end, const Value& weight) {
  static const Pointwise between("lerp", "a, b, w", "where(abs(w) < 0.5, a + w * (b - a), b - (b - a) * (1 - w))");
  const DType dtype = start.dtype();
  require(kind_of(dtype) >= 2 && (end.dtype == dtype || end.rank != Value::Rank::Dimensioned));
  return is_complex(dtype) ? start + weight.in(dtype) * (end.in(dtype)-start)
                           : between(start, end.in(dtype), weight.in(dtype)).to(dtype);
}

void add_arithmetic(Table& table) {
  table.add("add.Tensor add.Scalar", add_or_collect);
  table.add("sub.Tensor sub.Scalar", subtract_scaled);
  table.add("rsub.Tensor rsub.Scalar",
            [](const Value& a, const Value& b, Scalar alpha) { return subtract_scaled(b, a, alpha); });
  table.add("mul.Tensor mul.Scalar", promoted<multiply>);
  table.add("div.Tensor div.Scalar", of_floats<divide>);
  table.add("div.Tensor_mode div.Scalar_mode", divide_rounded);
  table.add("floor_divide floor_divide.Scalar",
            [](const Value& a, const Value& b) { return divide_rounded(a, b, "floor"); });
  table.add("remainder.Tensor remainder.Scalar remainder.Scalar_Tensor", promoted<remainder>);
  table.add("fmod.Tensor fmod.Scalar", fmod);
  table.add("pow.Tensor_Tensor pow.Tensor_Scalar pow.Scalar", power);
  table.add("maximum", promoted<maximum>);
  table.add("minimum", promoted<minimum>);
  table.add("fmax", without_nan<maximum>);
  table.add("fmin", without_nan<minimum>);
  table.add("atan2", of_floats<atan2>);
  table.add("copysign.Tensor copysign.Scalar", of_floats<copysign>);
  table.add("hypot", promoted<hypot>);
  table.add("logaddexp", promoted<logaddexp>);
  table.add("nextafter", promoted<nextafter>);
  table.add("igamma", promoted<special::gammainc>);
  table.add("igammac", promoted<special::gammaincc>);
  table.add("clamp clamp.Tensor", clamp);
  table.add("clamp_min clamp_min.Tensor", [](const Value& x, const Value& low) { return clamp(x, low, {}); });
  table.add("clamp_max clamp_max.Tensor", [](const Value& x, const Value& high) { return clamp(x, {}, high); });
  table.add("lerp.Scalar lerp.Tensor", lerp);
  table.add("addcmul", [](const Value& x, const Value& a, const Value& b, Scalar scale) {
    static const Pointwise fused("addcmul", "x, a, b, scale", "x + scale * a * b");
    const DType dtype = common_dtype({x, a, b});
    if (is_floating(dtype)) return fused(x.in(dtype), a.in(dtype), b.in(dtype), scale);
    return (x.in(dtype) + a.to(dtype) * b.in(dtype)*scale).to(dtype);
  });
  table.add("addcdiv", [](const Value& x, const Value& a, const Value& b, Scalar scale) {
    static const Pointwise fused("addcdiv", "x, a, b, scale", "x + scale * a / b");
    const DType dtype = common_dtype({x, a, b});
    require(kind_of(common_dtype({a, b})) >= 2);
    if (is_floating(dtype)) return fused(x.in(dtype), a.in(dtype), b.in(dtype), scale);
    return x.in(dtype) + a.to(dtype) / b.in(dtype)*scale;
  });
  table.add("complex", [](const Tensor& real, const Tensor& imag) {
    require(real.dtype() == imag.dtype() && (real.dtype() == float32 || real.dtype() == float64));
    return make_complex(real, imag);
  });
}

void add_logic(Table& table) {
  table.add("eq.Tensor eq.Scalar", promoted<equal>);
  table.add("ne.Tensor ne.Scalar", promoted<not_equal>);
  table.add("lt.Tensor lt.Scalar", promoted<less>);
  table.add("le.Tensor le.Scalar", promoted<less_equal>);
  table.add("gt.Tensor gt.Scalar", promoted<greater>);
  table.add("ge.Tensor ge.Scalar", promoted<greater_equal>);
  table.add("logical_and", promoted<logical_and>);
  table.add("logical_or", promoted<logical_or>);
  table.add("logical_xor", promoted<logical_xor>);
  table.add("logical_not", logical_not);
  table.add("bitwise_and.Tensor bitwise_and.Scalar bitwise_and.Scalar_Tensor", promoted<bitwise_and>);
  table.add("bitwise_or.Tensor bitwise_or.Scalar bitwise_or.Scalar_Tensor", promoted<bitwise_or>);
  table.add("bitwise_xor.Tensor bitwise_xor.Scalar bitwise_xor.Scalar_Tensor", promoted<bitwise_xor>);
  table.add(
      "bitwise_left_shift.Tensor bitwise_left_shift.Tensor_Scalar bitwise_left_shift.Scalar_Tensor "
      "__lshift__.Tensor __lshift__.Scalar",
      promoted<bitwise_left_shift>);
  table.add(
      "bitwise_right_shift.Tensor bitwise_right_shift.Tensor_Scalar bitwise_right_shift.Scalar_Tensor "
      "__rshift__.Tensor __rshift__.Scalar",
      promoted<bitwise_right_shift>);
  table.add("bitwise_not", bitwise_invert);
  table.add("isnan", isnan);
  table.add("isinf", isinf);
  table.add("signbit", signbit);
  table.add("where.self", [](const Tensor& condition, const Value& a, const Value& b) {
    const DType dtype = common_dtype({a, b});
    return where(condition.dtype() == uint8 ? condition != 0 : condition, a.to(dtype), b.to(dtype));
  });
  table.add("masked_fill.Scalar masked_fill.Tensor", [](const Tensor& x, const Tensor& mask, const Value& value) {
    require(value.rank != Value::Rank::Dimensioned);
    return where(mask, value.to(x.dtype()), x);
  });
}

void add_functions(Table& table) {
  table.add("neg", negative);
  table.add("abs", [](const Tensor& x) { return x.dtype() == bool_ ? x : abs(x); });
  const auto sign_of = [](const Tensor& x) {
    static const Pointwise without_nan("sign", "x", "where(x > 0, 1, where(x < 0, -1, 0))");
    return x.dtype() == bool_ ? x : is_floating(x.dtype()) ? without_nan(x) : sign(x);
  };
  table.add("sign sgn", sign_of);
  table.add("floor", floor);
  table.add("ceil", ceil);
  table.add("round", round);
  table.add("trunc", trunc);
  table.add("reciprocal", of_float<reciprocal>);
  table.add("sqrt", of_float<sqrt>);
  table.add("rsqrt", of_float<rsqrt>);
  table.add("exp", of_float<exp>);
  table.add("exp2", of_float<exp2>);
  table.add("expm1", of_float<expm1>);
  table.add("log", of_float<log>);
  table.add("log2", of_float<log2>);
  table.add("log10", of_float<log10>);
  table.add("log1p", of_float<log1p>);
  table.add("sin", of_float<sin>);
  table.add("cos", of_float<cos>);
  table.add("tan", of_float<tan>);
  table.add("asin", of_float<asin>);
  table.add("acos", of_float<acos>);
  table.add("atan", of_float<atan>);
  table.add("sinh", of_float<sinh>);
  table.add("cosh", of_float<cosh>);
  table.add("tanh", of_float<tanh>);
  table.add("asinh", of_float<asinh>);
  table.add("acosh", of_float<acosh>);
  table.add("atanh", of_float<atanh>);
  table.add("sigmoid", of_float<sigmoid>);
  table.add("erf", of_float<erf>);
  table.add("erfc", of_float<special::erfc>);
  table.add("erfinv", of_float<special::erfinv>);
  table.add("lgamma", [](const Tensor& x) { return where(isinf(x), INFINITY, of_float<special::gammaln>(x)); });
  table.add("i0 special_modified_bessel_i0", of_float<special::i0>);
  table.add("special_i1 special_modified_bessel_i1", of_float<special::i1>);
  table.add("special_modified_bessel_k0", of_float<special::k0>);
  table.add("special_modified_bessel_k1", of_float<special::k1>);
  table.add("special_bessel_j0", of_float<special::j0>);
  table.add("special_bessel_j1", of_float<special::j1>);
  table.add("special_bessel_y0", of_float<special::y0>);
  table.add("special_bessel_y1", of_float<special::y1>);
  table.add("digamma", of_float<special::digamma>);
  table.add("angle", [](const Tensor& x) {
    static const Pointwise of_real("angle", "x", "where(x != x, x, where(x < 0, 3.141592653589793, 0))");
    return is_complex(x.dtype()) ? angle(x) : of_real(x.to(floating(x.dtype())));
  });
  table.add("_conj_physical", conj);
  table.add("nan_to_num", [](const Tensor& x, std::optional<double> nan, std::optional<double> high,
                             std::optional<double> low) { return nan_to_num(x, {nan.value_or(0), high, low}); });
}

Tensor gelu_of(const Tensor& x, std::string_view approximate) {
  require(approximate == "none" || approximate == "tanh");
  return gelu(x, {approximate == "tanh" ? Approximate::Tanh : Approximate::None});
}

template <Tensor (*function)(const Tensor&)>
Tensor backward(const Tensor& gradient, const Tensor& x) {
  return gradient_of(function, x, gradient);
}

void add_activations(Table& table) {
  table.add("relu", relu);
  table.add("threshold", [](const Tensor& x, Scalar limit, Scalar value) { return where(x <= limit, value, x); });
  table.add("threshold_backward", [](const Tensor& gradient, const Tensor& x, double limit) {
    static const Pointwise above("relu gradient", "g, x, limit", "where(x <= limit, 0, g)");
    return above(gradient, x, limit);
  });
  table.add("leaky_relu", [](const Tensor& x, double slope) { return leaky_relu(x, slope); });
  table.add("leaky_relu_backward", [](const Tensor& gradient, const Tensor& x, double slope, bool is_result) {
    static const Pointwise sloped("leaky_relu gradient", "g, x, slope", "where(x > 0, g, g * slope)");
    require(!is_result || slope >= 0);
    return sloped(gradient, x, slope);
  });
  table.add("gelu", gelu_of);
  table.add("gelu_backward", [](const Tensor& gradient, const Tensor& x, std::string_view approximate) {
    return gradient_of([&](const Tensor& in) { return gelu_of(in, approximate); }, x, gradient);
  });
  table.add("silu", silu);
  table.add("silu_backward", backward<silu>);
  table.add("mish", mish);
  table.add("mish_backward", backward<mish>);
  table.add("hardsigmoid", hardsigmoid);
  table.add("hardsigmoid_backward", backward<hardsigmoid>);
  table.add("hardswish", hardswish);
  table.add("hardswish_backward", backward<hardswish>);
  table.add("hardtanh", [](const Tensor& x, Scalar low, Scalar high) {
    require(is_floating(x.dtype()) || !(is_floating(low.dtype()) || is_floating(high.dtype())));
    return clip(x, low, high);
  });
  table.add("hardtanh_backward", [](const Tensor& gradient, const Tensor& x, double low, double high) {
    static const Pointwise inside("hardtanh gradient", "g, x, low, high", "where((x <= low) | (x >= high), 0, g)");
    return inside(gradient, x, low, high);
  });
  table.add("elu", [](const Tensor& x, double alpha, double scale, double input_scale) {
    static const Pointwise bent("elu", "x, low, scale, rate", "where(x > 0, x * scale, expm1(x * rate) * low)");
    return bent(x, alpha * scale, scale, input_scale);
  });
  table.add("elu_backward", [](const Tensor& gradient, double alpha, double scale, double input_scale, bool is_result,
                               const Tensor& x) {
    static const Pointwise by_input("elu gradient", "g, x, low, scale, rate",
                                    "where(x <= 0, g * rate * low * exp(x * rate), g * scale)");
    static const Pointwise by_result("elu gradient", "g, y, low, scale, rate",
                                     "where(y <= 0, g * rate * (y + low), g * scale)");
    require(!is_result || alpha >= 0);
    return (is_result ? by_result : by_input)(gradient, x, alpha * scale, scale, input_scale);
  });
  table.add("hardshrink_backward softshrink_backward", [](const Tensor& gradient, const Tensor& x, double limit) {
    static const Pointwise outside("shrink gradient", "g, x, limit", "where(abs(x) <= limit, 0, g)");
    return outside(gradient, x, limit);
  });
  table.add("softplus", [](const Tensor& x, double beta, double limit) { return softplus(x, {beta, limit}); });
  table.add("softplus_backward", [](const Tensor& gradient, const Tensor& x, double beta, double limit) {
    return gradient_of([&](const Tensor& in) { return softplus(in, {beta, limit}); }, x, gradient);
  });
  table.add("log_sigmoid_forward",
            [](const Tensor& x) { return Tensors{logsigmoid(x), zeros({0}, {x.dtype(), x.device()})}; });
  table.add("log_sigmoid_backward", backward<logsigmoid>);
  table.add("tanh_backward", [](const Tensor& gradient, const Tensor& y) {
    static const Pointwise slope("tanh gradient", "g, y", "g * (1 - y * y)");
    return is_complex(y.dtype()) ? gradient * conj(1 - y * y) : slope(gradient, y);
  });
  table.add("sigmoid_backward", [](const Tensor& gradient, const Tensor& y) {
    static const Pointwise slope("sigmoid gradient", "g, y", "g * (1 - y) * y");
    return is_complex(y.dtype()) ? gradient * conj((1 - y) * y) : slope(gradient, y);
  });
}

}  // namespace

void add_pointwise(Table& table) {
  table.strides = Strides::LikeInputs;
  add_arithmetic(table);
  add_logic(table);
  add_functions(table);
  add_activations(table);
}

}  // namespace frit::aten
