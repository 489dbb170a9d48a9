#pragma once

#include <initializer_list>
#include <memory>
#include <mutex>
#include <span>

#include "kernel/formula.hpp"
#include "ops/record.hpp"

namespace frit::ops {

// An element-wise operation, given as a formula. It records as one node, and so does each of its derivatives.
class FormulaOp : public Operation {
 public:
  explicit FormulaOp(kernel::Prim prim);
  // A derivative is a formula over the inputs, the result `y` and the gradient `g`. Those left out are worked out.
  FormulaOp(std::string_view name, kernel::Accepts accepts, std::string_view inputs, std::string_view body,
            std::initializer_list<std::string_view> derivatives = {});

  template <class... Args>
  Tensor operator()(const Args&... args) const {
    return [&](const std::conditional_t<true, Operand, Args>&... operands) {
      return call(std::array{&operands...});
    }(args...);
  }

  using Operands = std::span<const Operand* const>;

  // Null unless `op` is one of these.
  static const kernel::Formula* formula_of(const Operation& op) {
    return op.lower == lower_formula ? &static_cast<const FormulaOp&>(op).formula_ : nullptr;
  }

 private:
  struct Derivative;

  FormulaOp(std::string_view name, kernel::Accepts accepts, kernel::Formula formula);
  static Values lower_formula(const Operation& self, Builder& builder, const Call& call);

  [[nodiscard]] Tensor call(Operands operands) const;
  [[nodiscard]] DType promote(Operands operands) const;
  [[nodiscard]] Tensor record(Operands operands, const Shape& shape, DType compute, Device device) const;
  void attach(Tensor& result, Operands operands) const;
  [[nodiscard]] const Derivative& derivative(std::size_t input) const;

  kernel::Accepts accepts_;
  kernel::Formula formula_;
  bool yields_bool_;
  bool autocast_widens_;
  std::size_t conditions_ = 0;  // Leading operands that take no part in promotion.
  int linear_input_ = -1;       // For a derivative, the gradient.
  std::vector<std::string_view> spelled_derivatives_;
  mutable std::once_flag derived_;
  mutable std::vector<std::shared_ptr<const Derivative>> derivatives_;
};

// The element-wise operation `op` on operands that promote to the complex `dtype`.
Tensor apply_complex(std::string_view op, FormulaOp::Operands operands, DType dtype);

// Raises if `value` is outside what an integer `dtype` holds, or is complex and `dtype` is not.
void check_fits(std::string_view op, Scalar value, DType dtype);

}  // namespace frit::ops
