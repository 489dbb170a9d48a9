#pragma once

#include <initializer_list>
#include <memory>
#include <mutex>
#include <span>

#include "kernel/formula.hpp"
#include "ops/recording/operation_with.hpp"
#include "tracing/attributes.hpp"

namespace frit::ops {

// An element-wise call whose operands promote to a complex dtype. Numbers have become tensors.
struct ComplexCall {
  std::string_view name;
  Tensors operands;
  DType dtype;
};

// The description of an element-wise operation.
struct Elementwise {
  std::string_view name;
  std::string_view inputs = "x";
  kernel::Accepts accepts = kernel::Accepts::Floats;
  std::string_view formula;
  // One for each input, over the inputs, the result `y` and the gradient `g`. Those left out are worked out.
  std::vector<std::string_view> derivatives = {};
  AutocastClass autocast = AutocastClass::Unchanged;
  // Composes the result from real operations; see `complex_math.hpp`. Without it, complex operands are refused.
  Tensor (*complex_rule)(const ComplexCall& call) = nullptr;
  TracedAs traced_as = TracedAs::Unknown;
};

// An element-wise operation. It records as one node, and so does each of its derivatives.
class FormulaOp : public OperationWith<tracing::FormulaAttributes> {
 public:
  explicit FormulaOp(const Elementwise& description);
  // The primitive supplies the description's dtypes, formula and derivatives.
  FormulaOp(kernel::Prim prim, const Elementwise& description);
  // For a formula within a larger operation.
  FormulaOp(std::string_view name, kernel::Accepts accepts, std::string_view inputs, std::string_view body,
            std::initializer_list<std::string_view> derivatives = {});

  template <class... Args>
  Tensor operator()(const Args&... args) const {
    return [&](const std::conditional_t<true, Operand, Args>&... operands) {
      return call(std::array{&operands...});
    }(args...);
  }

  using Operands = std::span<const Operand* const>;
  [[nodiscard]] Tensor call(Operands operands) const;

  // Null unless `op` is one of these.
  static const kernel::Formula* formula_of(const Operation& op) {
    return op.lower == decode_and_lower && static_cast<const OperationWith&>(op).lower_with == lower_formula
               ? &static_cast<const FormulaOp&>(op).formula_
               : nullptr;
  }

 private:
  struct Derivative;

  FormulaOp(const Elementwise& description, kernel::Formula formula);
  static Values lower_formula(Builder& builder, const Call& call, const tracing::FormulaAttributes& attributes);

  [[nodiscard]] Tensor call_complex(Operands operands, DType dtype) const;
  [[nodiscard]] DType promote(Operands operands) const;
  [[nodiscard]] Tensor record(Operands operands, const Shape& shape, DType compute, Device device) const;
  void attach(Tensor& result, Operands operands) const;
  [[nodiscard]] const Derivative& derivative(std::size_t input) const;

  kernel::Accepts accepts_;
  kernel::Formula formula_;
  bool yields_bool_;
  Tensor (*complex_rule_)(const ComplexCall& call);
  std::size_t conditions_ = 0;  // Leading operands that take no part in promotion.
  int linear_input_ = -1;       // For a derivative, the gradient.
  std::vector<std::string_view> spelled_derivatives_;
  mutable std::once_flag derived_;
  mutable std::vector<std::shared_ptr<const Derivative>> derivatives_;
};

// Raises if `value` is outside what an integer `dtype` holds, or is complex and `dtype` is not.
void check_fits(std::string_view op, Scalar value, DType dtype);

}  // namespace frit::ops
