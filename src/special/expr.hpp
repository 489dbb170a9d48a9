#pragma once

#include <functional>
#include <limits>
#include <memory>
#include <string>
#include <vector>

#include "kernel/primitive.hpp"

namespace frit::special {

inline constexpr double inf = std::numeric_limits<double>::infinity();
inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

// A scalar expression on its way to a formula. Arithmetic on it computes nothing, so a C++ loop unrolls. Both sides of
// a `where` always run, and the CPU's exp, log and sin are slow outside their usual range: keep their operands in it.
class Expr {
 public:
  Expr(double literal);

  // The formula's input `number`, for float32 or for float64.
  static Expr input(int number, bool is_single);
  static Expr apply(kernel::Prim prim, std::vector<Expr> operands);

  // The first value in a formula for float32, and the second for float64. It is not for constant expressions.
  template <class T>
  [[nodiscard]] T by_width(T single, T twice) const {
    return is_single() ? single : twice;
  }
  [[nodiscard]] double smallest_normal() const { return by_width(0x1p-126, 0x1p-1022); }
  [[nodiscard]] double nearly_largest() const { return by_width(0x1p127, 0x1p1023); }

  // The same value, whose derivative by `x` is `slope()`. Whatever `x` depends on must reach the value only through it.
  [[nodiscard]] Expr with_slope(const Expr& x, std::function<Expr()> slope) const;
  // In forward mode, where a side of `where` that is not taken cannot leak a NaN.
  [[nodiscard]] Expr derivative(const Expr& input) const;

  // The body of a `kernel::Formula` over the inputs x0, x1 and so on.
  [[nodiscard]] std::string spelled() const;

 private:
  struct Node;
  class Differentiator;
  class Speller;

  explicit Expr(Node node);
  [[nodiscard]] bool is_single() const;

  std::shared_ptr<const Node> node_;
};

using Exprs = std::vector<Expr>;

#define FRIT_UNARY(name, prim) \
  inline Expr name(const Expr& a) { return Expr::apply(kernel::Prim::prim, {a}); }
#define FRIT_BINARY(name, prim) \
  inline Expr name(const Expr& a, const Expr& b) { return Expr::apply(kernel::Prim::prim, {a, b}); }
FRIT_UNARY(operator-, Negative)
FRIT_UNARY(abs, Abs)
FRIT_UNARY(floor, Floor)
FRIT_UNARY(round, Round)
FRIT_UNARY(sqrt, Sqrt)
FRIT_UNARY(exp, Exp)
FRIT_UNARY(expm1, Expm1)
FRIT_UNARY(log, Log)
FRIT_UNARY(log1p, Log1p)
FRIT_UNARY(sin, Sin)
FRIT_UNARY(cos, Cos)
FRIT_BINARY(operator+, Add)
FRIT_BINARY(operator-, Subtract)
FRIT_BINARY(operator*, Multiply)
FRIT_BINARY(operator/, Divide)
FRIT_BINARY(operator==, Equal)
FRIT_BINARY(operator!=, NotEqual)
FRIT_BINARY(operator<, Less)
FRIT_BINARY(operator<=, LessEqual)
FRIT_BINARY(operator&, And)
FRIT_BINARY(operator|, Or)
FRIT_BINARY(copysign, Copysign)
// At a tie, the derivative is the first operand's.
FRIT_BINARY(maximum, Maximum)
FRIT_BINARY(minimum, Minimum)
#undef FRIT_UNARY
#undef FRIT_BINARY

inline Expr operator>(const Expr& a, const Expr& b) { return b < a; }
inline Expr operator>=(const Expr& a, const Expr& b) { return b <= a; }
inline Expr where(const Expr& condition, const Expr& a, const Expr& b) {
  return Expr::apply(kernel::Prim::Where, {condition, a, b});
}
inline Expr clamp(const Expr& x, const Expr& low, const Expr& high) { return minimum(maximum(x, low), high); }

}  // namespace frit::special
