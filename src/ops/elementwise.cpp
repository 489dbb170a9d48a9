#include "frit/ops/elementwise.hpp"

#include "core/dtype.hpp"
#include "ops/formula_op.hpp"

namespace frit {

using kernel::Prim;
using ops::FormulaOp;
using enum kernel::Accepts;

namespace {

template <Prim prim, class... Args>
Tensor primitive(const Args&... args) {
  static const FormulaOp op(prim);
  return op(args...);
}

template <Prim prim>
Tensor rounded(const Tensor& x) {
  return is_inexact(ops::node_of(x, info(prim).name)->dtype) ? primitive<prim>(x) : x;
}

}  // namespace

Tensor add(const Operand& a, const Operand& b) { return primitive<Prim::Add>(a, b); }
Tensor subtract(const Operand& a, const Operand& b) { return primitive<Prim::Subtract>(a, b); }
Tensor multiply(const Operand& a, const Operand& b) { return primitive<Prim::Multiply>(a, b); }
Tensor divide(const Operand& a, const Operand& b) { return primitive<Prim::Divide>(a, b); }

Tensor remainder(const Operand& a, const Operand& b) { return primitive<Prim::Remainder>(a, b); }
Tensor maximum(const Operand& a, const Operand& b) { return primitive<Prim::Maximum>(a, b); }
Tensor minimum(const Operand& a, const Operand& b) { return primitive<Prim::Minimum>(a, b); }
Tensor atan2(const Operand& a, const Operand& b) { return primitive<Prim::Atan2>(a, b); }
Tensor copysign(const Operand& a, const Operand& b) { return primitive<Prim::Copysign>(a, b); }
Tensor equal(const Operand& a, const Operand& b) { return primitive<Prim::Equal>(a, b); }
Tensor not_equal(const Operand& a, const Operand& b) { return primitive<Prim::NotEqual>(a, b); }
Tensor less(const Operand& a, const Operand& b) { return primitive<Prim::Less>(a, b); }
Tensor less_equal(const Operand& a, const Operand& b) { return primitive<Prim::LessEqual>(a, b); }
Tensor bitwise_and(const Operand& a, const Operand& b) { return primitive<Prim::And>(a, b); }
Tensor bitwise_or(const Operand& a, const Operand& b) { return primitive<Prim::Or>(a, b); }
Tensor bitwise_xor(const Operand& a, const Operand& b) { return primitive<Prim::Xor>(a, b); }
Tensor bitwise_left_shift(const Operand& a, const Operand& b) { return primitive<Prim::ShiftLeft>(a, b); }
Tensor bitwise_right_shift(const Operand& a, const Operand& b) { return primitive<Prim::ShiftRight>(a, b); }
Tensor negative(const Tensor& x) { return primitive<Prim::Negative>(x); }
Tensor abs(const Tensor& x) { return primitive<Prim::Abs>(x); }
Tensor sign(const Tensor& x) { return primitive<Prim::Sign>(x); }
Tensor floor(const Tensor& x) { return rounded<Prim::Floor>(x); }
Tensor ceil(const Tensor& x) { return rounded<Prim::Ceil>(x); }
Tensor round(const Tensor& x) { return rounded<Prim::Round>(x); }
Tensor trunc(const Tensor& x) { return rounded<Prim::Trunc>(x); }
Tensor sqrt(const Tensor& x) { return primitive<Prim::Sqrt>(x); }
Tensor exp(const Tensor& x) { return primitive<Prim::Exp>(x); }
Tensor expm1(const Tensor& x) { return primitive<Prim::Expm1>(x); }
Tensor log(const Tensor& x) { return primitive<Prim::Log>(x); }
Tensor log2(const Tensor& x) { return primitive<Prim::Log2>(x); }
Tensor log1p(const Tensor& x) { return primitive<Prim::Log1p>(x); }
Tensor sin(const Tensor& x) { return primitive<Prim::Sin>(x); }
Tensor cos(const Tensor& x) { return primitive<Prim::Cos>(x); }
Tensor tanh(const Tensor& x) { return primitive<Prim::Tanh>(x); }
Tensor erf(const Tensor& x) { return primitive<Prim::Erf>(x); }

// Defines a function of one or two operands by its dtypes, its formula, and any derivatives that are spelled out.
#define FRIT_UNARY(name, accepts, body, ...)                             \
  Tensor name(const Tensor& x) {                                         \
    static const FormulaOp op(#name, accepts, "x", body, {__VA_ARGS__}); \
    return op(x);                                                        \
  }
#define FRIT_BINARY(name, accepts, body, ...)                               \
  Tensor name(const Operand& a, const Operand& b) {                         \
    static const FormulaOp op(#name, accepts, "a, b", body, {__VA_ARGS__}); \
    return op(a, b);                                                        \
  }

FRIT_BINARY(greater, Any, "a > b")
FRIT_BINARY(greater_equal, Any, "a >= b")
FRIT_BINARY(logical_and, Any, "((a != 0) & (b != 0)) != 0")
FRIT_BINARY(logical_or, Any, "((a != 0) | (b != 0)) != 0")
FRIT_BINARY(logical_xor, Any, "(a != 0) != (b != 0)")
// Squares are summed only where they neither overflow nor vanish, in any dtype.
FRIT_BINARY(hypot, Floats,
            "p = maximum(abs(a), abs(b)); r = minimum(abs(a), abs(b)) / p;"
            "size = where((p > 1e18) | (p < 1e-15) & (p > 0), p * sqrt(1 + r * r), sqrt(a * a + b * b));"
            "where((abs(a) == inf) | (abs(b) == inf), inf, size)",
            "where(y == 0, 0, g * (a / where(y == 0, 1, y)))", "where(y == 0, 0, g * (b / where(y == 0, 1, y)))")
FRIT_BINARY(logaddexp, Floats, "where(a == b, a + 0.6931471805599453, maximum(a, b) + log1p(exp(-abs(a - b))))",
            "g / (1 + exp(where((a == b) & (abs(a) == inf), 0, b - a)))",
            "g / (1 + exp(where((a == b) & (abs(a) == inf), 0, a - b)))")
FRIT_UNARY(signbit, Floats, "copysign(1, x) < 0")
// One step of Newton's method removes the error that the logarithm's size brings.
FRIT_UNARY(cbrt, Floats,
           "r = copysign(exp(log(abs(x)) / 3), x); where((x == 0) | (abs(x) == inf), x, r + (x / (r * r) - r) / 3)",
           "g / (3 * y * y)")
FRIT_UNARY(exp2, Floats, "pow(2, x)", "g * y * 0.6931471805599453")
FRIT_UNARY(logical_not, Any, "x == 0")
FRIT_UNARY(isnan, Any, "x != x")
FRIT_UNARY(isinf, Floats, "abs(x) == inf")
FRIT_UNARY(isfinite, Floats, "abs(x) < inf")
FRIT_UNARY(square, Numbers, "x * x", "2 * g * x")
FRIT_UNARY(reciprocal, Floats, "1 / x", "-g * y * y")
FRIT_UNARY(rsqrt, Floats, "1 / sqrt(x)", "-0.5 * g * y * y * y")
FRIT_UNARY(log10, Floats, "log2(x) * 0.3010299956639812")
FRIT_UNARY(tan, Floats, "sin(x) / cos(x)", "g * (1 + y * y)")
FRIT_UNARY(asin, Floats, "atan2(x, sqrt((1 - x) * (1 + x)))", "g / sqrt((1 - x) * (1 + x))")
FRIT_UNARY(acos, Floats, "atan2(sqrt((1 - x) * (1 + x)), x)", "-g / sqrt((1 - x) * (1 + x))")
FRIT_UNARY(atan, Floats, "atan2(x, 1)", "g / (1 + x * x)")
// Halving the exponent keeps these finite up to where the result overflows.
FRIT_UNARY(
    sinh, Floats,
    "a = abs(x); e = expm1(a); h = exp(0.5 * a); copysign(where(a < 20, 0.5 * (e + e / (e + 1)), 0.5 * h * h), x)",
    "h = exp(0.5 * abs(x)); g * (0.5 * h * h + 0.5 / (h * h))")
FRIT_UNARY(cosh, Floats, "h = exp(0.5 * abs(x)); 0.5 * h * h + 0.5 / (h * h)", "g * tanh(x) * y")
FRIT_UNARY(
    asinh, Floats,
    "a = abs(x); copysign(where(a > 1e9, log(a) + 0.6931471805599453, log1p(a + a * a / (1 + sqrt(1 + a * a)))), x)",
    "a = abs(x); g / where(a > 1e9, abs(x), sqrt(1 + x * x))")
FRIT_UNARY(acosh, Floats, "where(x > 1e9, log(x) + 0.6931471805599453, log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1)))",
           "g / (sqrt(x - 1) * sqrt(x + 1))")
FRIT_UNARY(atanh, Floats, "0.5 * (log1p(x) - log1p(-x))", "g / ((1 - x) * (1 + x))")

Tensor bitwise_invert(const Tensor& x) {
  static const FormulaOp op("bitwise_invert", Integers, "x", "bitwise_xor(x, -1)");
  return ops::node_of(x, op.name)->dtype == bool_ ? logical_not(x) : op(x);
}

// With an infinity, the array API standard wants the plain quotient, where Python and NumPy have NaN or -1.
Tensor floor_divide(const Operand& a, const Operand& b) {
  static const FormulaOp op("floor_divide", Floats, "a, b",
                            "where((abs(a) == inf) | (abs(b) == inf), a / b, floor_divide(a, b))", {"0", "0"});
  const auto is_real = [](const Operand& x) {
    return is_floating(x.is_number() ? x.number().dtype() : ops::node_of(x.tensor(), op.name)->dtype);
  };
  return is_real(a) || is_real(b) ? op(a, b) : primitive<Prim::FloorDivide>(a, b);
}

Tensor pow(const Operand& a, const Operand& b) {
  if (b.is_number() && !a.is_number()) {
    const DType dtype = ops::node_of(a.tensor(), "pow")->dtype;
    const auto power = b.number().as<double>();
    if (is_inexact(dtype) && power == 2 && !is_complex(b.number().dtype())) return square(a.tensor());
    if (!is_inexact(dtype) && b.number().dtype() == int64 && power < 0) {
      fail<ValueError>("pow: integers have no negative powers; convert the base to float32");
    }
  }
  return primitive<Prim::Pow>(a, b);
}

Tensor where(const Tensor& condition, const Operand& a, const Operand& b) {
  const DType dtype = ops::node_of(condition, "where")->dtype;
  if (dtype != bool_) fail<DTypeError>("where: the condition is ", dtype, ", not bool; compare it with 0");
  return primitive<Prim::Where>(condition, a, b);
}

Tensor clip(const Tensor& x, const std::optional<Operand>& low, const std::optional<Operand>& high) {
  // Unlike with maximum and minimum, an element on a bound keeps its whole gradient.
  static const FormulaOp from_below("clip", Numbers, "x, low", "maximum(x, low)",
                                    {"where(x >= low, g, 0)", "where(x < low, g, 0)"});
  static const FormulaOp from_above("clip", Numbers, "x, high", "minimum(x, high)",
                                    {"where(x <= high, g, 0)", "where(x > high, g, 0)"});
  ops::require_real("clip", x);
  // A whole number beyond the dtype's range, on the side that it limits, limits nothing.
  const auto limits = [&](const Operand& bound, bool from_top) {
    if (!is_integer(x.dtype()) || !bound.is_number() || !is_integer(bound.number().dtype())) return true;
    const auto number = bound.number().as<long double>();
    const IntegerInfo range = iinfo(x.dtype());
    return from_top ? number <= static_cast<long double>(range.max) : number >= static_cast<long double>(range.min);
  };
  const Tensor raised = low && limits(*low, false) ? from_below(x, *low) : x;
  return high && limits(*high, true) ? from_above(raised, *high) : raised;
}

}  // namespace frit
