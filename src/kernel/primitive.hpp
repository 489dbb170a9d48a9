#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "frit/dtype.hpp"
#include "frit/scalar.hpp"

namespace frit::kernel {

// In units of the larger operand, so that no square overflows.
#define FRIT_ATAN2_SLOPE(numerator) \
  "m = maximum(abs(a), abs(b)); u = a / m; v = b / m; where(m == 0, 0, " numerator " / (u * u + v * v) / m)"

// The dtypes that an element-wise operation computes in.
enum class Accepts : std::uint8_t {
  Any,
  Numbers,   // Not bool.
  Floats,    // Integers and bool become float32.
  Integers,  // And bool.
};

// The scalar primitives: identifier, name, arity, dtypes, whether it yields bool, then the derivative by each operand.
// A derivative is a formula over the operands `a`, `b`, `c`, the result `y` and the incoming gradient `g`. Generated
// code calls the target's function `<name>_<type>`.
// clang-format off
#define FRIT_PRIMITIVES(ROW)                                                                                           \
  ROW(Add,         add,          2, Any,      false, "g", "g")                                                         \
  ROW(Subtract,    subtract,     2, Numbers,  false, "g", "-g")                                                        \
  ROW(Multiply,    multiply,     2, Any,      false, "g * b", "g * a")                                                 \
  ROW(Divide,      divide,       2, Floats,   false, "g / b", "-g * (a / b / b)")                                      \
  ROW(FloorDivide, floor_divide, 2, Numbers,  false, "0", "0")                                                         \
  ROW(Remainder,   remainder,    2, Numbers,  false, "g", "-g * floor_divide(a, b)")                                   \
  ROW(Pow,         pow,          2, Numbers,  false, "where(b == 0, 0, g * b * pow(a, b - 1))",                        \
                                                     "where((a == 0) & (b >= 0), 0, g * y * log(a))")                  \
  ROW(Maximum,     maximum,      2, Any,      false, "where(a == b, g * 0.5, where(a < b, 0, g))",                     \
                                                     "where(a == b, g * 0.5, where(a > b, 0, g))")                     \
  ROW(Minimum,     minimum,      2, Any,      false, "where(a == b, g * 0.5, where(a > b, 0, g))",                     \
                                                     "where(a == b, g * 0.5, where(a < b, 0, g))")                     \
  ROW(Atan2,       atan2,        2, Floats,   false, FRIT_ATAN2_SLOPE("g * v"),                                        \
                                                     FRIT_ATAN2_SLOPE("-g * u"))                                       \
  ROW(Copysign,    copysign,     2, Floats,   false, "g * sign(a) * sign(y)", "0")                                     \
  ROW(Negative,    negative,     1, Numbers,  false, "-g")                                                             \
  ROW(Abs,         abs,          1, Numbers,  false, "g * sign(a)")                                                    \
  ROW(Sign,        sign,         1, Numbers,  false, "0")                                                              \
  ROW(Floor,       floor,        1, Floats,   false, "0")                                                              \
  ROW(Ceil,        ceil,         1, Floats,   false, "0")                                                              \
  ROW(Round,       round,        1, Floats,   false, "0")                                                              \
  ROW(Trunc,       trunc,        1, Floats,   false, "0")                                                              \
  ROW(Sqrt,        sqrt,         1, Floats,   false, "g / (2 * y)")                                                    \
  ROW(Exp,         exp,          1, Floats,   false, "g * y")                                                          \
  ROW(Expm1,       expm1,        1, Floats,   false, "g * exp(a)")                                                     \
  ROW(Log,         log,          1, Floats,   false, "g / a")                                                          \
  ROW(Log2,        log2,         1, Floats,   false, "g / a * 1.4426950408889634")                                     \
  ROW(Log1p,       log1p,        1, Floats,   false, "g / (a + 1)")                                                    \
  ROW(Sin,         sin,          1, Floats,   false, "g * cos(a)")                                                     \
  ROW(Cos,         cos,          1, Floats,   false, "-g * sin(a)")                                                    \
  ROW(Tanh,        tanh,         1, Floats,   false, "g * (1 - y * y)")                                                \
  ROW(Erf,         erf,          1, Floats,   false, "g * 1.1283791670955126 * exp(-(a * a))")                         \
  ROW(Equal,       equal,        2, Any,      true,  "")                                                               \
  ROW(NotEqual,    not_equal,    2, Any,      true,  "")                                                               \
  ROW(Less,        less,         2, Any,      true,  "")                                                               \
  ROW(LessEqual,   less_equal,   2, Any,      true,  "")                                                               \
  ROW(And,         bitwise_and,  2, Integers, false, "")                                                               \
  ROW(Or,          bitwise_or,   2, Integers, false, "")                                                               \
  ROW(Xor,         bitwise_xor,  2, Integers, false, "")                                                               \
  ROW(ShiftLeft,   shift_left,   2, Integers, false, "")                                                               \
  ROW(ShiftRight,  shift_right,  2, Integers, false, "")                                                               \
  ROW(Where,       where,        3, Any,      false, "", "where(a, g, 0)", "where(a, 0, g)")                           \
  /* Half c % 2 of the block c / 2 of Philox4x32-10, for the seed a and the stream b. */                               \
  ROW(RandomBits,  random_bits,  3, Integers, false, "")                                                               \
  /* a if it is in [0, b); otherwise 0, and check number c has failed. */                                         \
  ROW(CheckIndex,  check_index,  3, Integers, false, "")
// clang-format on

enum class Prim : std::uint8_t {
#define FRIT_ROW(id, ...) id,
  FRIT_PRIMITIVES(FRIT_ROW)
#undef FRIT_ROW
};

struct PrimInfo {
  std::string_view name;
  int arity;
  Accepts accepts;
  bool yields_bool;
  std::array<std::string_view, 3> derivatives;
};

FRIT_API const PrimInfo& info(Prim prim);
std::optional<Prim> find_primitive(std::string_view name);

// The value that a reduction with `prim` starts from.
Scalar identity(Prim prim, DType dtype);

}  // namespace frit::kernel
