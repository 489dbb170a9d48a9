// Element-wise operations: by ONNX's operator of the same meaning, or else term by term.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/dtype.hpp"
#include "onnx/export/call.hpp"

namespace frit::onnx::exporting {
namespace {

using kernel::Prim;
using tracing::Term;

// Arithmetic in one dtype. Truth values convert where numbers are wanted.
class Arithmetic {
 public:
  Arithmetic(Graph& graph, DType dtype) : graph_(graph), dtype_(dtype) {}

  [[nodiscard]] Wire number(double value) const {
    return graph_.scalar(is_floating(dtype_) ? Scalar(value) : Scalar(static_cast<std::int64_t>(value)), dtype_);
  }

  Wire operator()(std::string_view op, Wires operands, Attributes attributes = {}) const {
    for (Wire& operand : operands) operand = graph_.cast(operand, dtype_);
    return graph_.add(op, operands, std::move(attributes));
  }

  [[nodiscard]] Wire primitive(Prim prim, const Wires& in) const {
    static const std::map<Prim, std::string_view> direct{{Prim::Add, "Add"},      {Prim::Subtract, "Sub"},
                                                         {Prim::Multiply, "Mul"}, {Prim::Divide, "Div"},
                                                         {Prim::Pow, "Pow"},      {Prim::Maximum, "Max"},
                                                         {Prim::Minimum, "Min"},  {Prim::Abs, "Abs"},
                                                         {Prim::Sign, "Sign"},    {Prim::Floor, "Floor"},
                                                         {Prim::Ceil, "Ceil"},    {Prim::Round, "Round"},
                                                         {Prim::Sqrt, "Sqrt"},    {Prim::Exp, "Exp"},
                                                         {Prim::Log, "Log"},      {Prim::Sin, "Sin"},
                                                         {Prim::Cos, "Cos"},      {Prim::Tanh, "Tanh"},
                                                         {Prim::Erf, "Erf"},      {Prim::Equal, "Equal"},
                                                         {Prim::Less, "Less"},    {Prim::LessEqual, "LessOrEqual"}};
    const Arithmetic& op = *this;
    if (const auto found = direct.find(prim); found != direct.end()) return op(found->second, in);
    if (prim == Prim::Negative) return is_unsigned(dtype_) ? op("Sub", {number(0), in[0]}) : op("Neg", in);
    if (prim == Prim::NotEqual) return graph_.add("Not", {op("Equal", in)});
    if (prim == Prim::Where) return where(in[0], in[1], in[2]);
    if (prim == Prim::Trunc) return copysign(op("Floor", {op("Abs", in)}), in[0]);
    if (prim == Prim::Log2) return op("Mul", {op("Log", in), number(std::numbers::log2e)});
    if (prim == Prim::Log1p) return log1p(in[0]);
    if (prim == Prim::Expm1)  // This product does not cancel near 0.
      return op("Mul", {op("Tanh", {op("Mul", {in[0], number(0.5)})}), op("Add", {op("Exp", in), number(1)})});
    if (prim == Prim::Copysign) return copysign(in[0], in[1]);
    if (prim == Prim::Atan2) return atan2(in[0], in[1]);
    if (prim == Prim::Remainder) return remainder(in[0], in[1]);
    if (prim == Prim::FloorDivide) return floor_divide(in[0], in[1]);
    if (prim == Prim::And) return bitwise(prim, "And", in);
    if (prim == Prim::Or) return bitwise(prim, "Or", in);
    if (prim == Prim::Xor) return bitwise(prim, "Xor", in);
    throw Unsupported{std::string(info(prim).name)};
  }

 private:
  [[nodiscard]] Wire where(Wire condition, Wire a, Wire b) const {
    return graph_.add("Where", {graph_.cast(condition, bool_), graph_.cast(a, dtype_), graph_.cast(b, dtype_)});
  }

  [[nodiscard]] Wire is_zero(Wire x) const { return (*this)("Equal", {x, number(0)}); }
  [[nodiscard]] Wire is_negative(Wire x) const { return (*this)("Less", {x, number(0)}); }
  // The reciprocal shows the sign of a zero.
  [[nodiscard]] Wire signbit(Wire x) const {
    return graph_.add("Or", {is_negative(x), is_negative((*this)("Reciprocal", {x}))});
  }

  [[nodiscard]] Wire copysign(Wire size, Wire sign) const {
    return (*this)("Mul", {(*this)("Abs", {size}), where(signbit(sign), number(-1), number(1))});
  }

  // The quotient makes up for the rounding of 1 + x.
  [[nodiscard]] Wire log1p(Wire x) const {
    const Arithmetic& op = *this;
    const Wire sum = op("Add", {x, number(1)});
    const Wire kept = op("Sub", {sum, number(1)});
    const Wire share = where(op("Less", {x, number(1)}), op("Div", {x, kept}), number(1));
    return where(is_zero(kept), x, op("Mul", {op("Log", {sum}), share}));
  }

  [[nodiscard]] Wire atan2(Wire y, Wire x) const {
    const Arithmetic& op = *this;
    const Wires sizes{op("Abs", {y}), op("Abs", {x})};
    const Wire acute = op("Atan", {where(op("Equal", sizes), op("Sign", {sizes[0]}), op("Div", sizes))});
    return copysign(where(signbit(x), op("Sub", {number(std::numbers::pi), acute}), acute), y);
  }

  // An integer that is divided by 0 gives 0 in frit, and stops a runtime.
  [[nodiscard]] Wire divisor(Wire b) const { return where(is_zero(b), number(1), b); }

  [[nodiscard]] Wire remainder(Wire a, Wire b) const {
    const Arithmetic& op = *this;
    if (!is_floating(dtype_)) return op("Mod", {a, divisor(b)});
    const Wire rest = op("Mod", {a, b}, {{"fmod", 1}});
    return where(is_negative(op("Mul", {op("Sign", {rest}), op("Sign", {b})})), op("Add", {rest, b}), rest);
  }

  [[nodiscard]] Wire floor_divide(Wire a, Wire b) const {
    const Arithmetic& op = *this;
    const Wire multiple = op("Sub", {a, remainder(a, b)});
    if (!is_floating(dtype_)) return where(is_zero(b), number(0), op("Div", {multiple, divisor(b)}));
    return where(is_zero(b), op("Div", {a, b}), op("Round", {op("Div", {multiple, b})}));
  }

  [[nodiscard]] Wire bitwise(Prim prim, const std::string& op, const Wires& in) const {
    if (in[0].dtype == bool_ && in[1].dtype == bool_) return graph_.add(op, in);
    graph_.require(18, info(prim).name);
    return (*this)("Bitwise" + op, in);
  }

  Graph& graph_;
  DType dtype_;
};

// Before opset 20, in the forms that runtimes recognise.
Wire gelu(const ExportContext& call, const Arithmetic& op) {
  const Wire x = call.input(0);
  const bool is_exact = call.step.kind == TracedAs::Gelu;
  if (call.graph.opset >= 20) return op("Gelu", {x}, {{"approximate", is_exact ? "none" : "tanh"}});
  Wire step;
  if (is_exact) {
    step = op("Erf", {op("Div", {x, op.number(std::numbers::sqrt2)})});
  } else {
    const Wire cubic = op("Add", {x, op("Mul", {op("Pow", {x, op.number(3)}), op.number(0.044715)})});
    step = op("Tanh", {op("Mul", {cubic, op.number(std::sqrt(2 / std::numbers::pi))})});
  }
  return op("Mul", {op("Mul", {x, op.number(0.5)}), op("Add", {step, op.number(1)})});
}

// A function of floats that ONNX has an operator for, or else nothing.
Wire as_operator(const ExportContext& call, const Arithmetic& op) {
  static const std::map<TracedAs, std::string_view> unary{
      {TracedAs::Relu, "Relu"},   {TracedAs::Sigmoid, "Sigmoid"},     {TracedAs::Softsign, "Softsign"},
      {TracedAs::Selu, "Selu"},   {TracedAs::HardSwish, "HardSwish"}, {TracedAs::Reciprocal, "Reciprocal"},
      {TracedAs::Tan, "Tan"},     {TracedAs::Asin, "Asin"},           {TracedAs::Acos, "Acos"},
      {TracedAs::Atan, "Atan"},   {TracedAs::Sinh, "Sinh"},           {TracedAs::Cosh, "Cosh"},
      {TracedAs::Asinh, "Asinh"}, {TracedAs::Acosh, "Acosh"},         {TracedAs::Atanh, "Atanh"},
      {TracedAs::IsNan, "IsNaN"}};
  const TracedAs kind = call.step.kind;
  const Wire x = call.input(0);
  if (const auto found = unary.find(kind); found != unary.end()) return op(found->second, {x});
  if (kind == TracedAs::Gelu || kind == TracedAs::GeluTanh) return gelu(call, op);
  if (kind == TracedAs::Silu) return op("Mul", {x, op("Sigmoid", {x})});
  if (kind == TracedAs::Swiglu) return op("Mul", {op("Mul", {x, op("Sigmoid", {x})}), call.input(1)});
  if (kind == TracedAs::Glu) return op("Mul", {x, op("Sigmoid", {call.input(1)})});
  if (kind == TracedAs::Prelu) return op("PRelu", {x, call.input(1)});
  if (kind == TracedAs::LeakyRelu) return op("LeakyRelu", {x}, {{"alpha", call.real(0)}});
  if (kind == TracedAs::Elu) return op("Elu", {x}, {{"alpha", call.real(1)}});
  if (kind == TracedAs::HardSigmoid) return op("HardSigmoid", {x}, {{"alpha", 1.0 / 6}});
  if (kind == TracedAs::Relu6) return op("Clip", {x, op.number(0), op.number(6)});
  if (kind == TracedAs::HardTanh) return op("Clip", {x, op.number(call.real(0)), op.number(call.real(1))});
  if (kind == TracedAs::Softplus && call.real(0) == 1 && call.real(1) >= 20) return op("Softplus", {x});
  return {};
}

// The formula's inputs may not span the result, if it ignores one of them.
bool spans_result(const ExportContext& call) {
  const Sizes& shape = call.shape();
  Sizes joint;
  for (const Term& term : call.step.formula) {
    if (term.kind != Term::Kind::Input) continue;
    const Sizes& own = call.input_shape(term.args[0]);
    if (own.size() > joint.size()) joint.insert(joint.begin(), own.size() - joint.size(), Size(1));
    for (std::size_t back = 1; back <= own.size(); ++back) {
      if (own[own.size() - back] != Size(1)) joint[joint.size() - back] = own[own.size() - back];
    }
  }
  return joint == shape;
}

}  // namespace

Wires write_formula(const ExportContext& call) {
  const std::vector<Term>& formula = call.step.formula;
  const DType dtype = call.attributes<tracing::FormulaAttributes>().computes_in;
  // Attributes are float32, and runtimes lack most activations in float64.
  if (is_floating(dtype) && dtype != float64 && call.input(0) && call.has_fixed_scalars()) {
    if (const Wire named = as_operator(call, {call.graph, dtype == float16 ? float16 : float32})) return {named};
  }
  // frit rounds once, at the end, so only a sum or product of tensors may be left to float16.
  const bool rounds_once =
      formula.size() == 3 && formula[0].kind == Term::Kind::Input && formula[1].kind == Term::Kind::Input &&
      (formula[2].applies(Prim::Add) || formula[2].applies(Prim::Subtract) || formula[2].applies(Prim::Multiply));
  const DType wide = dtype == float16 && rounds_once ? float16 : widened(dtype);
  const Arithmetic op(call.graph, wide);
  Wires terms;
  for (const Term& term : formula) {
    if (term.kind == Term::Kind::Input) {
      terms.push_back(call.input(term.args[0]));
    } else if (term.kind == Term::Kind::Scalar) {
      terms.push_back(call.scalar(term.args[0], dtype == bool_ ? bool_ : wide));
    } else if (term.kind == Term::Kind::Literal) {
      terms.push_back(op.number(term.number));
    } else {
      Wires operands;
      for (const int earlier : term.args) {
        if (earlier >= 0) operands.push_back(terms[earlier]);
      }
      const bool is_with_zero = operands.size() == 2 && formula[term.args[1]].kind == Term::Kind::Literal &&
                                formula[term.args[1]].number == 0;
      const bool only_converts = term.applies(Prim::NotEqual) && is_with_zero;
      terms.push_back(only_converts ? call.graph.cast(operands[0], bool_) : op.primitive(term.prim, operands));
    }
  }
  return {spans_result(call) ? terms.back() : call.graph.add("Expand", {terms.back(), call.graph.list(call.shape())})};
}

}  // namespace frit::onnx::exporting
