#include "special/function.hpp"

#include <algorithm>

#include "autograd/tape.hpp"
#include "core/placement.hpp"
#include "frit/ops/creation.hpp"
#include "frit/ops/elementwise.hpp"
#include "ops/recording/formula_op.hpp"

namespace frit::special {
namespace {

// Each order of derivative triples a formula, and compilers take minutes beyond this.
constexpr std::ptrdiff_t most_statements = 16000;

}  // namespace

Arguments::Arguments(std::string_view op, std::initializer_list<Operand> operands) {
  std::optional<Device> device;
  for (const Operand& operand : operands) {
    if (operand.is_number()) {
      if (is_complex(operand.number().dtype())) ops::refuse_complex(op);
      continue;
    }
    const Tensor& tensor = operand.tensor();
    ops::require_real(op, tensor);
    if (is_floating(tensor.dtype())) dtype = result_type(dtype, tensor.dtype());
    device = leading_device(device.value_or(Device()), tensor.device());
  }
  dtype = inexact(dtype);
  const TensorOptions options{.dtype = widened(dtype), .device = device};
  for (const Operand& operand : operands) {
    wide.push_back(operand.is_number() ? full({}, operand.number(), options) : operand.tensor().to(widened(dtype)));
  }
}

Function::Function(std::string_view name, std::size_t arity, Body body)
    : name_(name), arity_(arity), body_(std::move(body)) {}

Function::Function(std::string_view name, Expr (*body)(const Expr&))
    : Function(name, 1, [body](const Exprs& x) { return body(x[0]); }) {}

Function::Function(std::string_view name, Expr (*body)(const Expr&, const Expr&))
    : Function(name, 2, [body](const Exprs& x) { return body(x[0], x[1]); }) {}

Function::Function(std::string_view name, Expr (*body)(const Expr&, const Expr&, const Expr&))
    : Function(name, 3, [body](const Exprs& x) { return body(x[0], x[1], x[2]); }) {}

Function::~Function() = default;

const ops::FormulaOp& Function::formula(bool is_single) const {
  const std::scoped_lock lock(mutex_);
  std::unique_ptr<const ops::FormulaOp>& formula = formulas_[is_single ? 0 : 1];
  if (formula) return *formula;
  Exprs inputs;
  std::string names;
  for (std::size_t i = 0; i < arity_; ++i) {
    inputs.push_back(Expr::input(static_cast<int>(i), is_single));
    append_item(names, inputs.back().spelled());
  }
  const std::string body = body_(inputs).spelled();
  if (std::ranges::count(body, ';') > most_statements)
    fail<AutogradError>(name_, ": there is no derivative of so high an order");
  formula = std::make_unique<ops::FormulaOp>(name_, kernel::Accepts::Floats, names, body);
  return *formula;
}

const Function& Function::partial(std::size_t input) const {
  const std::scoped_lock lock(mutex_);
  if (!partials_[input]) {
    partials_[input] = std::make_unique<Function>(
        name_, arity_, [this, input](const Exprs& x) { return body_(x).derivative(x[input]); });
  }
  return *partials_[input];
}

Tensor Function::at(const Tensors& operands) const {
  const auto compute = [&] {
    const Tensors& x = operands;
    const ops::FormulaOp& op = formula(x[0].dtype() == float32);
    if (arity_ <= 2) return arity_ == 1 ? op(x[0]) : op(x[0], x[1]);
    return arity_ == 3 ? op(x[0], x[1], x[2]) : op(x[0], x[1], x[2], x[3]);
  };
  return with_slopes(name_, operands, compute,
                     [this](std::size_t input, const Tensors& saved) { return partial(input).at(saved); });
}

Tensor with_slopes(std::string_view op, const Tensors& operands, const std::function<Tensor()>& compute, Slope slope,
                   bool saves_result) {
  Tensor result = [&] {
    const NoGrad untaped;
    return compute();
  }();
  if (!is_grad_enabled() || std::ranges::none_of(operands, &Tensor::requires_grad)) return result;
  SmallVector<autograd::TapeRef, 2> edges;
  for (const Tensor& operand : operands) edges.push_back(autograd::tape_of(operand));
  SmallVector<Tensor, 2> saved(operands.begin(), operands.end());
  if (saves_result) saved.push_back(result);
  autograd::attach(result, op, std::move(edges), std::move(saved),
                   [slope = std::move(slope)](const autograd::Backward& backward) {
                     return backward.grad * slope(backward.input, {backward.saved.begin(), backward.saved.end()});
                   });
  return result;
}

}  // namespace frit::special
