#include "onnx/operators/common.hpp"
#include "onnx/operators/host.hpp"

namespace frit::onnx::importer {
namespace {

using host::Binary;
using host::Unary;
using BinaryFunction = Tensor (*)(const Operand&, const Operand&);

// A known number goes along as a plain one, which needs no tensor. That takes a tensor beside it that has the result's
// dtype and rank.
class Beside {
 public:
  Beside(const Value& value, const Value& other) {
    if (value.is_number() && !other.is_number() && value.dtype() == other.dtype() && value.dtype() != bool_ &&
        value.shape().size() <= other.shape().size()) {
      number_ = value.known->items[0];
    } else {
      tensor_ = value.on(default_device());
    }
  }

  [[nodiscard]] Operand operand() const { return tensor_.defined() ? Operand(tensor_) : Operand(number_); }

 private:
  Tensor tensor_;
  Scalar number_;
};

Tensor combine(BinaryFunction function, const Value& a, const Value& b) {
  return function(Beside(a, b).operand(), Beside(b, a).operand());
}

Value on_host(const NodeContext& c, Binary op) {
  return c.on_host() ? host::apply(op, *c.value(0).known, *c.value(1).known) : Value();
}

template <Tensor (*function)(const Tensor&)>
Value unary(NodeContext& c) {
  return function(c[0]);
}

template <Tensor (*function)(const Tensor&), Unary op>
Value unary(NodeContext& c) {
  if (Value result = c.on_host() ? host::apply(op, *c.value(0).known) : Value(); result.defined()) return result;
  return function(c[0]);
}

template <BinaryFunction function>
Value binary(NodeContext& c) {
  return combine(function, c.value(0), c.value(1));
}

// Of any number of inputs.
Value chain(const NodeContext& c, BinaryFunction function, Binary op) {
  Value total = c.value(0);
  for (std::size_t i = 1; i < c.count(); ++i) {
    Value next = c.on_host() && total.known ? host::apply(op, *total.known, *c.value(i).known) : Value();
    total = next.defined() ? std::move(next) : combine(function, total, c.value(i));
  }
  return total;
}

template <BinaryFunction function, Binary op>
Value chained(NodeContext& c) {
  return chain(c, function, op);
}

// Where rounding a quotient down is not rounding it towards zero.
Tensor rounds_away(const Tensor& a, const Tensor& b) { return (a % b != 0) & ((a < 0) != (b < 0)); }

Value run_div(NodeContext& c) {
  if (!is_integer(c.value(0).dtype())) return chain(c, divide, Binary::Divide);
  if (Value result = on_host(c, Binary::Divide); result.defined()) return result;
  const Tensor a = c[0];
  return floor_divide(a, c[1]) + rounds_away(a, c[1]).to(a.dtype());
}

Value run_mod(NodeContext& c) {
  if (!c.flag("fmod")) return chain(c, frit::remainder, Binary::Remainder);
  const Tensor a = c[0];
  const Tensor b = c[1];
  if (is_floating(a.dtype())) return copysign(abs(a) % abs(b), a);
  return where(rounds_away(a, b), a % b - b, a % b);
}

Value run_pow(NodeContext& c) {
  if (Value result = on_host(c, Binary::Power); result.defined()) return result;
  const Tensor base = c[0];
  const Value& exponent = c.value(1);
  if (is_floating(base.dtype()) && exponent.is_number() && c.rank(1) <= base.ndim()) {
    const auto power = exponent.known->items[0].as<double>();
    return power == 2 ? square(base) : pow(base, power);
  }
  if (is_floating(base.dtype())) return pow(wide(base), c[1].to(wide(base).dtype())).to(base.dtype());
  if (is_integer(exponent.dtype())) return pow(base, c[1].to(base.dtype()));
  // A whole power must come out whole, which a GPU's float would not promise.
  const Tensor whole = pow(base, c[1].to(base.dtype()));
  const Tensor power = c[1].to(widest_float());
  return where((power == floor(power)) & (power >= 0), whole, pow(base.to(widest_float()), power).to(base.dtype()));
}

Value run_bit_shift(NodeContext& c) {
  const Tensor x = c[0];
  const Tensor by = c[1];
  const Tensor is_inside = (by >= 0) & (by < static_cast<int>(8 * item_size(x.dtype())));
  if (c.word("direction") == "LEFT") return where(is_inside, bitwise_left_shift(x, by), 0);
  return where(is_inside, bitwise_right_shift(x, by), -(x < 0).to(x.dtype()));
}

Value run_where(NodeContext& c) {
  const Value& a = c.value(1);
  const Value& b = c.value(2);
  if (Value result = c.on_host() ? host::choose(*c.value(0).known, *a.known, *b.known) : Value(); result.defined())
    return result;
  return where(c[0], Beside(a, b).operand(), Beside(b, a).operand());
}

Value run_clip(NodeContext& c) {
  if (c.has_attribute("min") || c.has_attribute("max"))
    return clip(c[0], c.real("min", -infinity), c.real("max", infinity));
  const Value& x = c.value(0);
  if (c.has(1) && c.has(2)) return clip(c[0], Beside(c.value(1), x).operand(), Beside(c.value(2), x).operand());
  if (c.has(1)) return combine(maximum, x, c.value(1));
  return c.has(2) ? combine(minimum, x, c.value(2)) : x;
}

Value run_is_inf(NodeContext& c) {
  const Tensor x = wide(c[0]);
  return isinf(x) & (((x > 0) & c.flag("detect_positive", true)) | ((x < 0) & c.flag("detect_negative", true)));
}

Tensor gelu_of(const NodeContext& c, const Tensor& x) {
  return gelu(x, {c.word("approximate") == "tanh" ? Approximate::Tanh : Approximate::None});
}

Tensor swish_of(const NodeContext& c, const Tensor& x) {
  const double alpha = c.real("alpha", 1);
  return alpha == 1 ? silu(x) : x * sigmoid(x * alpha);
}

// For a formula of several operations, which is rounded once.
template <Tensor (*formula)(const NodeContext&, const Tensor&)>
Value widely(NodeContext& c) {
  const Tensor x = c[0];
  return formula(c, wide(x)).to(x.dtype());
}

Tensor selu_of(const NodeContext& c, const Tensor& x) {
  return elu(x, c.real("alpha", 1.67326319217681884765625)) * c.real("gamma", 1.05070102214813232421875);
}

Tensor hard_sigmoid_of(const NodeContext& c, const Tensor& x) {
  return hardtanh(x * c.real("alpha", 0.2F) + c.real("beta", 0.5), 0, 1);
}

Tensor shrink_of(const NodeContext& c, const Tensor& x) {
  const double limit = c.real("lambd", 0.5);
  return where(x < -limit, x + c.real("bias"), where(x > limit, x - c.real("bias"), 0));
}

Tensor geglu_of(const NodeContext& c, const Tensor& x) { return gelu_of(c, x) * c[1]; }
Tensor swiglu_of(const NodeContext& c, const Tensor& x) { return swish_of(c, x) * c[1]; }

constexpr Operator table[]{
    {"Abs", unary<abs, Unary::Abs>, 1, 1, "", Host},
    {"Acos", unary<acos>, 1, 1, "", Folds},
    {"Acosh", unary<acosh>, 1, 1, "", Folds},
    {"Asin", unary<asin>, 1, 1, "", Folds},
    {"Asinh", unary<asinh>, 1, 1, "", Folds},
    {"Atan", unary<atan>, 1, 1, "", Folds},
    {"Atanh", unary<atanh>, 1, 1, "", Folds},
    {"BitwiseNot", unary<bitwise_invert>, 1, 1, "", Folds},
    {"Ceil", unary<ceil, Unary::Ceil>, 1, 1, "", Host},
    {"Cos", unary<cos>, 1, 1, "", Folds},
    {"Cosh", unary<cosh>, 1, 1, "", Folds},
    {"Erf", unary<erf>, 1, 1, "", Folds},
    {"Exp", unary<exp>, 1, 1, "", Folds},
    {"Expm1", unary<expm1>, 1, 1, "", Folds},
    {"Floor", unary<floor, Unary::Floor>, 1, 1, "", Host},
    {"IsInf", run_is_inf, 1, 1, "detect_negative detect_positive", Folds},
    {"IsNaN", unary<isnan>, 1, 1, "", Folds},
    {"Log", unary<log>, 1, 1, "", Folds},
    {"Log1p", unary<log1p>, 1, 1, "", Folds},
    {"Neg", unary<negative, Unary::Negative>, 1, 1, "", Host},
    {"Not", unary<logical_not, Unary::Not>, 1, 1, "", Host, 0, 1},
    {"Reciprocal", unary<reciprocal, Unary::Reciprocal>, 1, 1, "", Host},
    {"Round", unary<round>, 1, 1, "", Folds},
    {"Sign", unary<sign>, 1, 1, "", Folds},
    {"Sin", unary<sin>, 1, 1, "", Folds},
    {"Sinh", unary<sinh>, 1, 1, "", Folds},
    {"Sqrt", unary<sqrt, Unary::Sqrt>, 1, 1, "", Host},
    {"Tan", unary<tan>, 1, 1, "", Folds},
    {"Tanh", unary<tanh>, 1, 1, "", Folds},

    {"Add", chained<add, Binary::Add>, 2, 2, "", Host},
    {"And", chained<logical_and, Binary::And>, 2, 2, "", Host},
    {"BitShift", run_bit_shift, 2, 2, "direction!=LEFT|RIGHT", Folds},
    {"BitwiseAnd", binary<bitwise_and>, 2, 2, "", Folds},
    {"BitwiseOr", binary<bitwise_or>, 2, 2, "", Folds},
    {"BitwiseXor", binary<bitwise_xor>, 2, 2, "", Folds},
    {"Clip", run_clip, 1, 3, "min max", Folds},
    {"Div", run_div, 2, 2, "", Host},
    {"Equal", chained<equal, Binary::Equal>, 2, 2, "", Host},
    {"Greater", chained<greater, Binary::Greater>, 2, 2, "", Host},
    {"GreaterOrEqual", chained<greater_equal, Binary::GreaterEqual>, 2, 2, "", Host},
    {"Less", chained<less, Binary::Less>, 2, 2, "", Host},
    {"LessOrEqual", chained<less_equal, Binary::LessEqual>, 2, 2, "", Host},
    {"Max", chained<maximum, Binary::Max>, 1, any_number, "", Host},
    {"Mean", [](NodeContext& c) -> Value { return chain(c, add, Binary::Add).on(default_device()) / c.count(); }, 1,
     any_number, "", Folds},
    {"Min", chained<minimum, Binary::Min>, 1, any_number, "", Host},
    {"Mod", run_mod, 2, 2, "fmod", Host},
    {"Mul", chained<multiply, Binary::Multiply>, 2, 2, "", Host},
    {"Or", chained<logical_or, Binary::Or>, 2, 2, "", Host},
    {"Pow", run_pow, 2, 2, "", Host},
    {"Sub", chained<subtract, Binary::Subtract>, 2, 2, "", Host},
    {"Sum", chained<add, Binary::Add>, 1, any_number, "", Host},
    {"Where", run_where, 3, 3, "", Host},
    {"Xor", binary<logical_xor>, 2, 2, "", Folds},

    {"Celu", [](NodeContext& c) -> Value { return celu(c[0], c.real("alpha", 1)); }, 1, 1, "alpha", Folds},
    {"Elu", [](NodeContext& c) -> Value { return elu(c[0], c.real("alpha", 1)); }, 1, 1, "alpha", Folds},
    {"GeGLU", widely<geglu_of>, 2, 2, "approximate=none|tanh", Folds},
    {"Gelu", [](NodeContext& c) -> Value { return gelu_of(c, c[0]); }, 1, 1, "approximate=none|tanh", Folds},
    {"HardSigmoid", widely<hard_sigmoid_of>, 1, 1, "alpha beta", Folds},
    {"HardSwish", unary<hardswish>, 1, 1, "", Folds},
    {"LeakyRelu", [](NodeContext& c) -> Value { return leaky_relu(c[0], c.real("alpha", 0.01F)); }, 1, 1, "alpha",
     Folds},
    {"Mish", unary<mish>, 1, 1, "", Folds},
    {"PRelu", [](NodeContext& c) -> Value { return where(c[0] > 0, c[0], c[0] * c[1]); }, 2, 2, "", Layer},
    {"Relu", unary<relu>, 1, 1, "", Folds},
    {"Selu", widely<selu_of>, 1, 1, "alpha gamma", Folds},
    {"Shrink", widely<shrink_of>, 1, 1, "bias lambd", Folds},
    {"Sigmoid", unary<sigmoid>, 1, 1, "", Folds},
    {"Softplus", [](NodeContext& c) -> Value { return softplus(c[0], {.threshold = 40}); }, 1, 1, "", Folds},
    {"Softsign", unary<softsign>, 1, 1, "", Folds},
    {"SwiGLU", widely<swiglu_of>, 2, 2, "alpha", Folds},
    {"Swish", widely<swish_of>, 1, 1, "alpha", Folds},
    {"ThresholdedRelu", [](NodeContext& c) -> Value { return where(c[0] > c.real("alpha", 1), c[0], 0); }, 1, 1,
     "alpha", Folds},
};

}  // namespace

Operators elementwise_operators() { return table; }

}  // namespace frit::onnx::importer
