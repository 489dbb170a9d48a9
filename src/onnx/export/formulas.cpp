// Element-wise operations: by ONNX's operator of the same meaning, or else term by term.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/dtype.hpp"
#include "onnx/export/call.hpp"

namespace frit::onnx::exporting {
namespace {

using tracing::Term;
using Names = std::map<std::string_view, std::string_view>;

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

  [[nodiscard]] Wire primitive(std::string_view name, const Wires& in) const {
    static const Names direct{{"add", "Add"},      {"subtract", "Sub"},
                              {"multiply", "Mul"}, {"divide", "Div"},
                              {"pow", "Pow"},      {"maximum", "Max"},
                              {"minimum", "Min"},  {"abs", "Abs"},
                              {"sign", "Sign"},    {"floor", "Floor"},
                              {"ceil", "Ceil"},    {"round", "Round"},
                              {"sqrt", "Sqrt"},    {"exp", "Exp"},
                              {"log", "Log"},      {"sin", "Sin"},
                              {"cos", "Cos"},      {"tanh", "Tanh"},
                              {"erf", "Erf"},      {"equal", "Equal"},
                              {"less", "Less"},    {"less_equal", "LessOrEqual"}};
    const Arithmetic& op = *this;
    if (const auto found = direct.find(name); found != direct.end()) return op(found->second, in);
    if (name == "negative") return is_unsigned(dtype_) ? op("Sub", {number(0), in[0]}) : op("Neg", in);
    if (name == "not_equal") return graph_.add("Not", {op("Equal", in)});
    if (name == "where") return where(in[0], in[1], in[2]);
    if (name == "trunc") return copysign(op("Floor", {op("Abs", in)}), in[0]);
    if (name == "log2") return op("Mul", {op("Log", in), number(std::numbers::log2e)});
    if (name == "log1p") return log1p(in[0]);
    if (name == "expm1")  // This product does not cancel near 0.
      return op("Mul", {op("Tanh", {op("Mul", {in[0], number(0.5)})}), op("Add", {op("Exp", in), number(1)})});
    if (name == "copysign") return copysign(in[0], in[1]);
    if (name == "atan2") return atan2(in[0], in[1]);
    if (name == "remainder") return remainder(in[0], in[1]);
    if (name == "floor_divide") return floor_divide(in[0], in[1]);
    if (name == "bitwise_and") return bitwise(name, "And", in);
    if (name == "bitwise_or") return bitwise(name, "Or", in);
    if (name == "bitwise_xor") return bitwise(name, "Xor", in);
    throw Unsupported{std::string(name)};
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

  [[nodiscard]] Wire bitwise(std::string_view name, const std::string& op, const Wires& in) const {
    if (in[0].dtype == bool_ && in[1].dtype == bool_) return graph_.add(op, in);
    graph_.require(18, name);
    return (*this)("Bitwise" + op, in);
  }

  Graph& graph_;
  DType dtype_;
};

bool applies(const Call& call, std::string_view primitive) {
  return std::ranges::count(call.step.formula, primitive, &Term::kind) > 0;
}

// Before opset 20, in the forms that runtimes recognise.
Wire gelu(const Call& call, const Arithmetic& op) {
  const Wire x = call.input(0);
  const bool is_exact = applies(call, "erf");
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

// A function of floats that ONNX has a name for, or else nothing.
Wire by_name(const Call& call, const Arithmetic& op) {
  static const Names unary{{"relu", "Relu"},   {"sigmoid", "Sigmoid"},     {"softsign", "Softsign"},
                           {"selu", "Selu"},   {"hardswish", "HardSwish"}, {"reciprocal", "Reciprocal"},
                           {"tan", "Tan"},     {"asin", "Asin"},           {"acos", "Acos"},
                           {"atan", "Atan"},   {"sinh", "Sinh"},           {"cosh", "Cosh"},
                           {"asinh", "Asinh"}, {"acosh", "Acosh"},         {"atanh", "Atanh"},
                           {"isnan", "IsNaN"}};
  const std::string& name = call.step.op;
  const Wire x = call.input(0);
  if (const auto found = unary.find(name); found != unary.end()) return op(found->second, {x});
  if (name == "gelu") return gelu(call, op);
  if (name == "silu") return op("Mul", {x, op("Sigmoid", {x})});
  if (name == "swiglu") return op("Mul", {op("Mul", {x, op("Sigmoid", {x})}), call.input(1)});
  if (name == "glu") return op("Mul", {x, op("Sigmoid", {call.input(1)})});
  if (name == "prelu") return op("PRelu", {x, call.input(1)});
  if (name == "leaky_relu") return op("LeakyRelu", {x}, {{"alpha", call.real(0)}});
  if (name == "elu") return op("Elu", {x}, {{"alpha", call.real(1)}});
  if (name == "hardsigmoid") return op("HardSigmoid", {x}, {{"alpha", 1.0 / 6}});
  if (name == "relu6") return op("Clip", {x, op.number(0), op.number(6)});
  if (name == "hardtanh") return op("Clip", {x, op.number(call.real(0)), op.number(call.real(1))});
  if (name == "softplus" && call.real(0) == 1 && call.real(1) >= 20) return op("Softplus", {x});
  return {};
}

// The formula's inputs may not span the result, if it ignores one of them.
bool spans_result(const Call& call) {
  const Sizes& shape = call.shape();
  Sizes joint;
  for (const Term& term : call.step.formula) {
    if (term.kind != Term::input) continue;
    const Sizes& own = call.input_shape(term.args[0]);
    if (own.size() > joint.size()) joint.insert(joint.begin(), own.size() - joint.size(), Size(1));
    for (std::size_t back = 1; back <= own.size(); ++back) {
      if (own[own.size() - back] != Size(1)) joint[joint.size() - back] = own[own.size() - back];
    }
  }
  return joint == shape;
}

}  // namespace

Wires write_formula(const Call& call) {
  const std::vector<Term>& formula = call.step.formula;
  const auto dtype = static_cast<DType>(call.integer(0));
  // Attributes are float32, and runtimes lack most activations in float64.
  if (is_floating(dtype) && dtype != float64 && call.input(0) && call.has_fixed_scalars()) {
    if (const Wire named = by_name(call, {call.graph, dtype == float16 ? float16 : float32})) return {named};
  }
  // frit rounds once, at the end, so only a sum or product of tensors may be left to float16.
  const bool rounds_once = formula.size() == 3 && call.step.scalars.empty() && !applies(call, Term::literal) &&
                           (applies(call, "add") || applies(call, "subtract") || applies(call, "multiply"));
  const DType wide = dtype == float16 && rounds_once ? float16 : widened(dtype);
  const Arithmetic op(call.graph, wide);
  Wires terms;
  for (const Term& term : formula) {
    if (term.kind == Term::input) {
      terms.push_back(call.input(term.args[0]));
    } else if (term.kind == Term::scalar) {
      terms.push_back(call.scalar(term.args[0], dtype == bool_ ? bool_ : wide));
    } else if (term.kind == Term::literal) {
      terms.push_back(op.number(term.number));
    } else {
      Wires operands;
      for (const int earlier : term.args) {
        if (earlier >= 0) operands.push_back(terms[earlier]);
      }
      const bool is_with_zero =
          operands.size() == 2 && formula[term.args[1]].kind == Term::literal && formula[term.args[1]].number == 0;
      const bool only_converts = term.kind == "not_equal" && is_with_zero;
      terms.push_back(only_converts ? call.graph.cast(operands[0], bool_) : op.primitive(term.kind, operands));
    }
  }
  return {spans_result(call) ? terms.back() : call.graph.add("Expand", {terms.back(), call.graph.list(call.shape())})};
}

}  // namespace frit::onnx::exporting
