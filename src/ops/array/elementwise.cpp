#include "frit/ops/elementwise.hpp"

#include <numbers>

#include "core/dtype.hpp"
#include "ops/array/complex_math.hpp"
#include "ops/recording/formula_op.hpp"

namespace frit {

using kernel::Prim;
using ops::ComplexCall;
using ops::FormulaOp;
using std::numbers::ln10;
using std::numbers::ln2;
using enum AutocastClass;
using enum kernel::Accepts;
using namespace ops::complex_math;

// Each defines a function from the fields of its `ops::Elementwise`. The operands are `x`, or `a` and `b`.
#define FRIT_UNARY(function, ...)                                                \
  Tensor function(const Tensor& x) {                                             \
    static const FormulaOp op(ops::Elementwise{.name = #function, __VA_ARGS__}); \
    return op(x);                                                                \
  }
#define FRIT_BINARY(function, ...)                                                                 \
  Tensor function(const Operand& a, const Operand& b) {                                            \
    static const FormulaOp op(ops::Elementwise{.name = #function, .inputs = "a, b", __VA_ARGS__}); \
    return op(a, b);                                                                               \
  }
#define FRIT_UNARY_PRIMITIVE(function, prim, ...)                            \
  Tensor function(const Tensor& x) {                                         \
    static const FormulaOp op(Prim::prim, {.name = #function, __VA_ARGS__}); \
    return op(x);                                                            \
  }
#define FRIT_BINARY_PRIMITIVE(function, prim, ...)                           \
  Tensor function(const Operand& a, const Operand& b) {                      \
    static const FormulaOp op(Prim::prim, {.name = #function, __VA_ARGS__}); \
    return op(a, b);                                                         \
  }
// Integers stay as they are.
#define FRIT_ROUNDING(function, prim, ...)                                   \
  Tensor function(const Tensor& x) {                                         \
    static const FormulaOp op(Prim::prim, {.name = #function, __VA_ARGS__}); \
    return is_inexact(ops::node_of(x, op.name)->dtype) ? op(x) : x;          \
  }

// Complex rules: from the operand `z`; from the parts of `a` and `b`; or from the parts of `z`, with a derivative.
#define FRIT_OF_Z(result)               \
  [](const ComplexCall& call) {         \
    const Tensor& z = call.operands[0]; \
    return result;                      \
  }
#define FRIT_OF_PARTS(result)          \
  [](const ComplexCall& call) {        \
    const Parts a = parts_of(call, 0); \
    const Parts b = parts_of(call, 1); \
    return result;                     \
  }
#define FRIT_HOLOMORPHIC(value, derivative)                                                             \
  [](const ComplexCall& call) {                                                                         \
    return holomorphic(                                                                                 \
        call, [](const Parts& z) { return value; },                                                     \
        []([[maybe_unused]] const Tensor& z, [[maybe_unused]] const Tensor& y) { return derivative; }); \
  }

FRIT_BINARY_PRIMITIVE(add, Add, .complex_rule = FRIT_OF_PARTS(make_complex(a.re + b.re, a.im + b.im)))
FRIT_BINARY_PRIMITIVE(subtract, Subtract, .complex_rule = FRIT_OF_PARTS(make_complex(a.re - b.re, a.im - b.im)))
FRIT_BINARY_PRIMITIVE(multiply, Multiply, .complex_rule = multiplied)
FRIT_BINARY_PRIMITIVE(divide, Divide, .complex_rule = divided)

FRIT_BINARY_PRIMITIVE(remainder, Remainder)
FRIT_BINARY_PRIMITIVE(maximum, Maximum)
FRIT_BINARY_PRIMITIVE(minimum, Minimum)
FRIT_BINARY_PRIMITIVE(atan2, Atan2)
FRIT_BINARY_PRIMITIVE(copysign, Copysign)
FRIT_BINARY_PRIMITIVE(equal, Equal, .complex_rule = FRIT_OF_PARTS((a.re == b.re) & (a.im == b.im)))
FRIT_BINARY_PRIMITIVE(not_equal, NotEqual, .complex_rule = FRIT_OF_PARTS((a.re != b.re) | (a.im != b.im)))
FRIT_BINARY_PRIMITIVE(less, Less)
FRIT_BINARY_PRIMITIVE(less_equal, LessEqual)
FRIT_BINARY_PRIMITIVE(bitwise_and, And)
FRIT_BINARY_PRIMITIVE(bitwise_or, Or)
FRIT_BINARY_PRIMITIVE(bitwise_xor, Xor)
FRIT_BINARY_PRIMITIVE(bitwise_left_shift, ShiftLeft)
FRIT_BINARY_PRIMITIVE(bitwise_right_shift, ShiftRight)
FRIT_UNARY_PRIMITIVE(negative, Negative, .complex_rule = FRIT_OF_Z(make_complex(-real(z), -imag(z))))
FRIT_UNARY_PRIMITIVE(abs, Abs, .complex_rule = FRIT_OF_Z(hypot(real(z), imag(z))))
FRIT_UNARY_PRIMITIVE(sign, Sign, .complex_rule = FRIT_OF_Z(where(z == 0, 0, z / where(z == 0, 1, abs(z)))))
FRIT_ROUNDING(floor, Floor)
FRIT_ROUNDING(ceil, Ceil)
FRIT_ROUNDING(round, Round, .complex_rule = FRIT_OF_Z(make_complex(round(real(z)), round(imag(z)))))
FRIT_ROUNDING(trunc, Trunc)
FRIT_UNARY_PRIMITIVE(sqrt, Sqrt, .complex_rule = FRIT_HOLOMORPHIC(root(z), 0.5 / y))
FRIT_UNARY_PRIMITIVE(exp, Exp, .autocast = Wide, .complex_rule = FRIT_HOLOMORPHIC(exponential(z), y))
FRIT_UNARY_PRIMITIVE(expm1, Expm1, .autocast = Wide, .complex_rule = FRIT_HOLOMORPHIC(exponential_less_one(z), exp(z)))
FRIT_UNARY_PRIMITIVE(log, Log, .autocast = Wide, .complex_rule = FRIT_HOLOMORPHIC(logarithm(z), 1 / z))
FRIT_UNARY_PRIMITIVE(log2, Log2, .autocast = Wide,
                     .complex_rule = FRIT_HOLOMORPHIC(logarithm(z).scaled(1 / ln2), 1 / ln2 / z))
FRIT_UNARY_PRIMITIVE(log1p, Log1p, .autocast = Wide,
                     .complex_rule = FRIT_HOLOMORPHIC(logarithm_of_one_plus(z), 1 / (1 + z)))
FRIT_UNARY_PRIMITIVE(sin, Sin, .complex_rule = FRIT_HOLOMORPHIC(hyperbolic_sine(z.times_i()).over_i(), cos(z)))
FRIT_UNARY_PRIMITIVE(cos, Cos, .complex_rule = FRIT_HOLOMORPHIC(hyperbolic_cosine(z.times_i()), -sin(z)))
FRIT_UNARY_PRIMITIVE(tanh, Tanh, .complex_rule = FRIT_HOLOMORPHIC(hyperbolic_tangent(z), 1 - square(y)))
FRIT_UNARY_PRIMITIVE(erf, Erf)

FRIT_BINARY(greater, .accepts = Any, .formula = "a > b")
FRIT_BINARY(greater_equal, .accepts = Any, .formula = "a >= b")
FRIT_BINARY(logical_and, .accepts = Any, .formula = "((a != 0) & (b != 0)) != 0")
FRIT_BINARY(logical_or, .accepts = Any, .formula = "((a != 0) | (b != 0)) != 0")
FRIT_BINARY(logical_xor, .accepts = Any, .formula = "(a != 0) != (b != 0)")
// Squares are summed only where they neither overflow nor vanish, in any dtype.
FRIT_BINARY(hypot,
            .formula =
                "p = maximum(abs(a), abs(b)); r = minimum(abs(a), abs(b)) / p;"
                "size = where((p > 1e18) | (p < 1e-15) & (p > 0), p * sqrt(1 + r * r), sqrt(a * a + b * b));"
                "where((abs(a) == inf) | (abs(b) == inf), inf, size)",
            .derivatives = {"where(y == 0, 0, g * (a / where(y == 0, 1, y)))",
                            "where(y == 0, 0, g * (b / where(y == 0, 1, y)))"})
FRIT_BINARY(logaddexp, .formula = "where(a == b, a + 0.6931471805599453, maximum(a, b) + log1p(exp(-abs(a - b))))",
            .derivatives = {"g / (1 + exp(where((a == b) & (abs(a) == inf), 0, b - a)))",
                            "g / (1 + exp(where((a == b) & (abs(a) == inf), 0, a - b)))"})
FRIT_UNARY(signbit, .formula = "copysign(1, x) < 0")
// One step of Newton's method removes the error that the logarithm's size brings.
FRIT_UNARY(
    cbrt,
    .formula = "r = copysign(exp(log(abs(x)) / 3), x); where((x == 0) | (abs(x) == inf), x, r + (x / (r * r) - r) / 3)",
    .derivatives = {"g / (3 * y * y)"})
FRIT_UNARY(exp2, .formula = "pow(2, x)", .derivatives = {"g * y * 0.6931471805599453"},
           .complex_rule = FRIT_HOLOMORPHIC(exponential(z.scaled(ln2)), ln2* y))
FRIT_UNARY(logical_not, .accepts = Any, .formula = "x == 0", .complex_rule = FRIT_OF_Z(z == 0))
FRIT_UNARY(isnan, .accepts = Any, .formula = "x != x", .complex_rule = FRIT_OF_Z(isnan(real(z)) | isnan(imag(z))),
           .traced_as = TracedAs::IsNan)
FRIT_UNARY(isinf, .formula = "abs(x) == inf", .complex_rule = FRIT_OF_Z(parts_of(z).is_infinite()))
FRIT_UNARY(isfinite, .formula = "abs(x) < inf", .complex_rule = FRIT_OF_Z(isfinite(real(z)) & isfinite(imag(z))))
FRIT_UNARY(square, .accepts = Numbers, .formula = "x * x", .derivatives = {"2 * g * x"}, .autocast = Wide,
           .complex_rule = FRIT_OF_Z(z * z))
FRIT_UNARY(reciprocal, .formula = "1 / x", .derivatives = {"-g * y * y"}, .autocast = Wide,
           .complex_rule = FRIT_OF_Z(1 / z), .traced_as = TracedAs::Reciprocal)
FRIT_UNARY(rsqrt, .formula = "1 / sqrt(x)", .derivatives = {"-0.5 * g * y * y * y"}, .autocast = Wide,
           .complex_rule = FRIT_OF_Z(1 / sqrt(z)))
FRIT_UNARY(log10, .formula = "log2(x) * 0.3010299956639812", .autocast = Wide,
           .complex_rule = FRIT_HOLOMORPHIC(logarithm(z).scaled(1 / ln10), 1 / ln10 / z))
FRIT_UNARY(tan, .formula = "sin(x) / cos(x)", .derivatives = {"g * (1 + y * y)"}, .autocast = Wide,
           .complex_rule = FRIT_HOLOMORPHIC(hyperbolic_tangent(z.times_i()).over_i(), 1 + square(y)),
           .traced_as = TracedAs::Tan)
FRIT_UNARY(asin, .formula = "atan2(x, sqrt((1 - x) * (1 + x)))", .derivatives = {"g / sqrt((1 - x) * (1 + x))"},
           .autocast = Wide, .complex_rule = FRIT_HOLOMORPHIC(inverse_sine(z), rsqrt(1 - square(z))),
           .traced_as = TracedAs::Asin)
FRIT_UNARY(acos, .formula = "atan2(sqrt((1 - x) * (1 + x)), x)", .derivatives = {"-g / sqrt((1 - x) * (1 + x))"},
           .autocast = Wide, .complex_rule = FRIT_HOLOMORPHIC(inverse_cosine(z), -rsqrt(1 - square(z))),
           .traced_as = TracedAs::Acos)
FRIT_UNARY(atan, .formula = "atan2(x, 1)", .derivatives = {"g / (1 + x * x)"},
           .complex_rule = FRIT_HOLOMORPHIC(inverse_hyperbolic_tangent(z.times_i()).over_i(), 1 / (1 + square(z))),
           .traced_as = TracedAs::Atan)
// Halving the exponent keeps these finite up to where the result overflows.
FRIT_UNARY(
    sinh,
    .formula =
        "a = abs(x); e = expm1(a); h = exp(0.5 * a); copysign(where(a < 20, 0.5 * (e + e / (e + 1)), 0.5 * h * h), x)",
    .derivatives = {"h = exp(0.5 * abs(x)); g * (0.5 * h * h + 0.5 / (h * h))"}, .autocast = Wide,
    .complex_rule = FRIT_HOLOMORPHIC(hyperbolic_sine(z), cosh(z)), .traced_as = TracedAs::Sinh)
FRIT_UNARY(cosh, .formula = "h = exp(0.5 * abs(x)); 0.5 * h * h + 0.5 / (h * h)", .derivatives = {"g * tanh(x) * y"},
           .autocast = Wide, .complex_rule = FRIT_HOLOMORPHIC(hyperbolic_cosine(z), sinh(z)),
           .traced_as = TracedAs::Cosh)
FRIT_UNARY(asinh,
           .formula =
               "a = abs(x); copysign(where(a > 1e9, log(a) + 0.6931471805599453, log1p(a + a * a / (1 + sqrt(1 + a * "
               "a)))), x)",
           .derivatives = {"a = abs(x); g / where(a > 1e9, abs(x), sqrt(1 + x * x))"},
           .complex_rule = FRIT_HOLOMORPHIC(inverse_sine(z.times_i()).over_i(), rsqrt(1 + square(z))),
           .traced_as = TracedAs::Asinh)
FRIT_UNARY(acosh, .formula = "where(x > 1e9, log(x) + 0.6931471805599453, log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1)))",
           .derivatives = {"g / (sqrt(x - 1) * sqrt(x + 1))"},
           .complex_rule = FRIT_HOLOMORPHIC(inverse_hyperbolic_cosine(z), rsqrt(z - 1) * rsqrt(z + 1)),
           .traced_as = TracedAs::Acosh)
FRIT_UNARY(atanh, .formula = "0.5 * (log1p(x) - log1p(-x))", .derivatives = {"g / ((1 - x) * (1 + x))"},
           .complex_rule = FRIT_HOLOMORPHIC(inverse_hyperbolic_tangent(z), 1 / (1 - square(z))),
           .traced_as = TracedAs::Atanh)

Tensor bitwise_invert(const Tensor& x) {
  static const FormulaOp op("bitwise_invert", Integers, "x", "bitwise_xor(x, -1)");
  return ops::node_of(x, op.name)->dtype == bool_ ? logical_not(x) : op(x);
}

// With an infinity, the array API standard wants the plain quotient, where Python and NumPy have NaN or -1.
Tensor floor_divide(const Operand& a, const Operand& b) {
  static const FormulaOp op("floor_divide", Floats, "a, b",
                            "where((abs(a) == inf) | (abs(b) == inf), a / b, floor_divide(a, b))", {"0", "0"});
  static const FormulaOp of_integers(Prim::FloorDivide, {.name = op.name});
  const auto is_real = [](const Operand& x) {
    return is_floating(x.is_number() ? x.number().dtype() : ops::node_of(x.tensor(), op.name)->dtype);
  };
  return is_real(a) || is_real(b) ? op(a, b) : of_integers(a, b);
}

Tensor pow(const Operand& a, const Operand& b) {
  static const FormulaOp op(Prim::Pow, {.name = "pow", .autocast = Wide, .complex_rule = raised});
  if (b.is_number() && !a.is_number()) {
    const DType dtype = ops::node_of(a.tensor(), "pow")->dtype;
    const auto power = b.number().as<double>();
    if (is_inexact(dtype) && power == 2 && !is_complex(b.number().dtype())) return square(a.tensor());
    if (!is_inexact(dtype) && b.number().dtype() == int64 && power < 0) {
      fail<ValueError>("pow: integers have no negative powers; convert the base to float32");
    }
  }
  return op(a, b);
}

Tensor where(const Tensor& condition, const Operand& a, const Operand& b) {
  static const FormulaOp op(Prim::Where,
                            {.name = "where", .complex_rule = [](const ComplexCall& call) {
                               return choose(call.operands[0], parts_of(call, 1), parts_of(call, 2)).joined();
                             }});
  const DType dtype = ops::node_of(condition, "where")->dtype;
  if (dtype != bool_) fail<DTypeError>("where: the condition is ", dtype, ", not bool; compare it with 0");
  return op(condition, a, b);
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
  const Tensor lifted = low && limits(*low, false) ? from_below(x, *low) : x;
  return high && limits(*high, true) ? from_above(lifted, *high) : lifted;
}

}  // namespace frit
