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

 private:
  struct Derivative;
  using Operands = std::span<const Operand* const>;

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
  std::vector<std::string_view> spelled_derivatives_;
  mutable std::once_flag derived_;
  mutable std::vector<std::shared_ptr<const Derivative>> derivatives_;
};

// Raises if an integer `value` is outside what `dtype` holds.
void check_fits(std::string_view op, Scalar value, DType dtype);

}  // namespace frit::ops
