// Written by tools/generate_elementwise.py from include/frit/ops/elementwise.hpp.
#include <frit/ops/elementwise.hpp>

#include "casters.hpp"

void bind_elementwise(nb::module_& m) {
  using Unary = frit::Tensor (*)(const frit::Tensor&);
  using Binary = frit::Tensor (*)(const frit::Operand&, const frit::Operand&);
  m.def("abs", static_cast<Unary>(frit::abs));
  m.def("acos", static_cast<Unary>(frit::acos));
  m.def("acosh", static_cast<Unary>(frit::acosh));
  m.def("add", static_cast<Binary>(frit::add));
  m.def("asin", static_cast<Unary>(frit::asin));
  m.def("asinh", static_cast<Unary>(frit::asinh));
  m.def("atan", static_cast<Unary>(frit::atan));
  m.def("atan2", static_cast<Binary>(frit::atan2));
  m.def("atanh", static_cast<Unary>(frit::atanh));
  m.def("bitwise_and", static_cast<Binary>(frit::bitwise_and));
  m.def("bitwise_invert", static_cast<Unary>(frit::bitwise_invert));
  m.def("bitwise_left_shift", static_cast<Binary>(frit::bitwise_left_shift));
  m.def("bitwise_or", static_cast<Binary>(frit::bitwise_or));
  m.def("bitwise_right_shift", static_cast<Binary>(frit::bitwise_right_shift));
  m.def("bitwise_xor", static_cast<Binary>(frit::bitwise_xor));
  m.def("cbrt", static_cast<Unary>(frit::cbrt));
  m.def("ceil", static_cast<Unary>(frit::ceil));
  m.def("copysign", static_cast<Binary>(frit::copysign));
  m.def("cos", static_cast<Unary>(frit::cos));
  m.def("cosh", static_cast<Unary>(frit::cosh));
  m.def("divide", static_cast<Binary>(frit::divide));
  m.def("equal", static_cast<Binary>(frit::equal));
  m.def("erf", static_cast<Unary>(frit::erf));
  m.def("exp", static_cast<Unary>(frit::exp));
  m.def("exp2", static_cast<Unary>(frit::exp2));
  m.def("expm1", static_cast<Unary>(frit::expm1));
  m.def("floor", static_cast<Unary>(frit::floor));
  m.def("floor_divide", static_cast<Binary>(frit::floor_divide));
  m.def("greater", static_cast<Binary>(frit::greater));
  m.def("greater_equal", static_cast<Binary>(frit::greater_equal));
  m.def("hypot", static_cast<Binary>(frit::hypot));
  m.def("isfinite", static_cast<Unary>(frit::isfinite));
  m.def("isinf", static_cast<Unary>(frit::isinf));
  m.def("isnan", static_cast<Unary>(frit::isnan));
  m.def("less", static_cast<Binary>(frit::less));
  m.def("less_equal", static_cast<Binary>(frit::less_equal));
  m.def("log", static_cast<Unary>(frit::log));
  m.def("log1p", static_cast<Unary>(frit::log1p));
  m.def("log2", static_cast<Unary>(frit::log2));
  m.def("log10", static_cast<Unary>(frit::log10));
  m.def("logaddexp", static_cast<Binary>(frit::logaddexp));
  m.def("logical_and", static_cast<Binary>(frit::logical_and));
  m.def("logical_not", static_cast<Unary>(frit::logical_not));
  m.def("logical_or", static_cast<Binary>(frit::logical_or));
  m.def("logical_xor", static_cast<Binary>(frit::logical_xor));
  m.def("maximum", static_cast<Binary>(frit::maximum));
  m.def("minimum", static_cast<Binary>(frit::minimum));
  m.def("multiply", static_cast<Binary>(frit::multiply));
  m.def("negative", static_cast<Unary>(frit::negative));
  m.def("nextafter", static_cast<Binary>(frit::nextafter));
  m.def("not_equal", static_cast<Binary>(frit::not_equal));
  m.def("pow", static_cast<Binary>(frit::pow));
  m.def("reciprocal", static_cast<Unary>(frit::reciprocal));
  m.def("remainder", static_cast<Binary>(frit::remainder));
  m.def("round", static_cast<Unary>(frit::round));
  m.def("rsqrt", static_cast<Unary>(frit::rsqrt));
  m.def("sign", static_cast<Unary>(frit::sign));
  m.def("signbit", static_cast<Unary>(frit::signbit));
  m.def("sin", static_cast<Unary>(frit::sin));
  m.def("sinh", static_cast<Unary>(frit::sinh));
  m.def("sqrt", static_cast<Unary>(frit::sqrt));
  m.def("square", static_cast<Unary>(frit::square));
  m.def("subtract", static_cast<Binary>(frit::subtract));
  m.def("tan", static_cast<Unary>(frit::tan));
  m.def("tanh", static_cast<Unary>(frit::tanh));
  m.def("trunc", static_cast<Unary>(frit::trunc));
}
