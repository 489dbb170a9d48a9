#pragma once

#include <array>
#include <mutex>

#include "frit/tensor.hpp"
#include "special/expr.hpp"

namespace frit::ops {
class FormulaOp;
}

namespace frit::special {

// A call's operands, checked and converted to the float32 or float64 that it computes in.
struct Arguments {
  Arguments(std::string_view op, std::initializer_list<Operand> operands);

  Tensors wide;
  DType dtype = bool_;  // Of the result.
};

// An element-wise function of up to four operands, whose formula is built for each width when it is first used. Plans
// know it by its address, so it has to be static.
class Function {
 public:
  using Body = std::function<Expr(const Exprs&)>;

  Function(std::string_view name, std::size_t arity, Body body);
  Function(std::string_view name, Expr (*body)(const Expr&));
  Function(std::string_view name, Expr (*body)(const Expr&, const Expr&));
  Function(std::string_view name, Expr (*body)(const Expr&, const Expr&, const Expr&));
  ~Function();

  template <class... Args>
  Tensor operator()(const Args&... args) const {
    const Arguments arguments(name_, {Operand(args)...});
    return at(arguments.wide).to(arguments.dtype);
  }

  // For operands that are all float32 or all float64.
  [[nodiscard]] Tensor at(const Tensors& operands) const;
  // The derivative by one operand, which has derivatives in turn.
  [[nodiscard]] const Function& partial(std::size_t input) const;

 private:
  [[nodiscard]] const ops::FormulaOp& formula(bool is_single) const;

  std::string_view name_;
  std::size_t arity_;
  Body body_;
  mutable std::mutex mutex_;  // Guards the rest.
  mutable std::array<std::unique_ptr<const ops::FormulaOp>, 2> formulas_;
  mutable std::array<std::unique_ptr<const Function>, 4> partials_;
};

// The derivative by `input`, given the operands and then, if it was asked for, the result.
using Slope = std::function<Tensor(std::size_t input, const Tensors& saved)>;

// `compute()`, which is kept off the tape, as one differentiable operation on `operands`.
Tensor with_slopes(std::string_view op, const Tensors& operands, const std::function<Tensor()>& compute, Slope slope,
                   bool saves_result = false);

}  // namespace frit::special
