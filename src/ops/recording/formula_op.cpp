#include "ops/recording/formula_op.hpp"

#include <algorithm>
#include <cmath>

#include "autograd/tape.hpp"
#include "core/dtype.hpp"
#include "core/placement.hpp"
#include "frit/ops/creation.hpp"
#include "ops/recording/autocast.hpp"

namespace frit::ops {

using kernel::Accepts;
using kernel::Formula;

namespace {

bool fits(Scalar value, DType dtype) {
  if (!is_integer(dtype)) return true;
  const IntegerInfo limits = iinfo(dtype);
  if (value.dtype() == uint64) return dtype == uint64;
  if (value.dtype() == float32) {
    const double whole = std::trunc(value.as<double>());
    return whole >= static_cast<double>(limits.min) && whole < static_cast<double>(limits.max) + 1;
  }
  const auto number = value.as<std::int64_t>();
  return number < 0 ? number >= limits.min : static_cast<std::uint64_t>(number) <= limits.max;
}

bool root_yields_bool(const Formula& formula) {
  const Formula::Term& root = formula.terms().back();
  return root.kind == Formula::Term::Kind::Apply && info(root.prim).yields_bool;
}

}  // namespace

void check_fits(std::string_view op, Scalar value, DType dtype) {
  if (is_complex(value.dtype()) && !is_complex(dtype) && dtype != bool_)
    fail<DTypeError>(op, ": a complex number does not fit ", dtype);
  if (!fits(value, dtype))
    fail<ValueError>(op, ": ", value.as<double>(), " does not fit ", dtype, "; convert the tensor to a wider dtype");
}

struct FormulaOp::Derivative {
  Derivative(std::string_view name, Formula formula, int gradient)
      : sources(formula.drop_unused_inputs()), op({.name = name, .accepts = Accepts::Any}, std::move(formula)) {
    op.linear_input_ = static_cast<int>(std::ranges::find(sources, gradient) - sources.begin());
  }

  std::vector<int> sources;  // For each of its inputs: one of the operation's, then the result, then the gradient.
  FormulaOp op;
};

FormulaOp::FormulaOp(const Elementwise& description, Formula formula)
    : OperationWith({.name = description.name, .autocast = description.autocast, .traced_as = description.traced_as},
                    lower_formula),
      accepts_(description.accepts),
      formula_(std::move(formula)),
      yields_bool_(root_yields_bool(formula_)),
      complex_rule_(description.complex_rule),
      spelled_derivatives_(description.derivatives) {}

FormulaOp::FormulaOp(const Elementwise& description)
    : FormulaOp(description, Formula(description.inputs, description.formula)) {}

FormulaOp::FormulaOp(kernel::Prim prim, const Elementwise& description) : FormulaOp(description, Formula(prim)) {
  accepts_ = info(prim).accepts;
  conditions_ = prim == kernel::Prim::Where ? 1 : 0;
}

FormulaOp::FormulaOp(std::string_view name, Accepts accepts, std::string_view inputs, std::string_view body,
                     std::initializer_list<std::string_view> derivatives)
    : FormulaOp(Elementwise{name, inputs, accepts, body, derivatives}) {}

Values FormulaOp::lower_formula(Builder& builder, const Call& call, const tracing::FormulaAttributes& attributes) {
  const Formula& formula = static_cast<const FormulaOp&>(call.op).formula_;
  Values operands;
  operands.reserve(formula.arity());
  auto input = call.inputs.begin();
  auto scalar = call.scalars.begin();
  for (int i = 0; i < formula.arity(); ++i) operands.push_back(has_axis(attributes.numbers, i) ? *scalar++ : *input++);
  return {broadcast(builder.map(formula, call.dtype, std::move(operands), attributes.computes_in), call.shape)};
}

DType FormulaOp::promote(Operands operands) const {
  DType of_tensors = bool_;
  DType of_numbers = bool_;
  for (const Operand* operand : operands.subspan(conditions_)) {
    if (operand->is_number()) {
      of_numbers = std::max(of_numbers, operand->number().dtype());
      continue;
    }
    const DType own = node_of(operand->tensor(), name)->dtype;
    // Integers that become floats need no common integer dtype.
    of_tensors =
        accepts_ == Accepts::Floats && is_integer(own) && is_integer(of_tensors) ? own : result_type(of_tensors, own);
  }
  const DType dtype = kind_rank(of_numbers) > kind_rank(of_tensors) ? result_type(of_numbers, of_tensors) : of_tensors;
  if (accepts_ == Accepts::Numbers && dtype == bool_)
    fail<DTypeError>(name, ": needs numbers, not bool; convert, or use a logical operation");
  if (accepts_ == Accepts::Integers && is_inexact(dtype))
    fail<DTypeError>(name, ": needs integers or bool, not ", dtype);
  return accepts_ == Accepts::Floats ? inexact(dtype) : dtype;
}

Tensor FormulaOp::call(Operands operands) const {
  DType dtype = autocast == AutocastClass::Unchanged ? promote(operands) : ops::autocast(*this, promote(operands));
  Shape shape;
  const graph::Node* first = nullptr;
  bool needs_gradient = false;
  for (const Operand* operand : operands) {
    if (operand->is_number()) {
      if (yields_bool_ && dtype != uint64 && !fits(operand->number(), dtype)) dtype = int64;
      check_fits(name, operand->number(), dtype);
      continue;
    }
    const graph::Node& node = *node_of(operand->tensor(), name);
    if (first == nullptr) {
      first = &node;
      shape = node.shape;
    } else {
      broadcast_into(name, shape, node.shape);
    }
    needs_gradient = needs_gradient || operand->tensor().requires_grad();
  }
  if (is_complex(dtype)) return call_complex(operands, dtype);
  Tensor result = record(operands, shape, dtype, first != nullptr ? first->device : default_device());
  if (needs_gradient && !yields_bool_ && is_floating(dtype) && is_grad_enabled()) attach(result, operands);
  return result;
}

Tensor FormulaOp::call_complex(Operands operands, DType dtype) const {
  if (complex_rule_ == nullptr) refuse_complex(name);
  std::optional<Device> device;
  for (const Operand* operand : operands) {
    if (!operand->is_number()) device = leading_device(device.value_or(Device()), operand->tensor().device());
  }
  ComplexCall call{.name = name, .dtype = dtype};
  for (const Operand* operand : operands) {
    const DType own = is_complex(operand->number().dtype()) ? dtype : component(dtype);
    call.operands.push_back(operand->is_number() ? full({}, operand->number(), {own, device}) : operand->tensor());
  }
  return complex_rule_(call);
}

Tensor FormulaOp::record(Operands operands, const Shape& shape, DType compute, Device device) const {
  // A number is compared as the narrow float that it would be stored as.
  const bool rounds_numbers = yields_bool_ && is_floating(compute) && compute != widened(compute);
  AxisMask numbers = 0;
  for (std::size_t i = 0; i < operands.size() && !rounds_numbers; ++i)
    numbers |= operands[i]->is_number() ? axis_bit(i) : 0;
  Record record(*this, shape, yields_bool_ ? bool_ : compute, {compute, numbers});
  for (const Operand* operand : operands) {
    if (!operand->is_number()) {
      record.input(operand->tensor());
    } else if (rounds_numbers) {
      record.input(full({}, operand->number(), {.dtype = compute, .device = device}));
    } else {
      record.scalar(operand->number());
    }
  }
  return record.on(device).submit();
}

const FormulaOp::Derivative& FormulaOp::derivative(std::size_t input) const {
  std::call_once(derived_, [&] {
    for (int i = 0; i < formula_.arity(); ++i) {
      const std::string_view body = i < std::ssize(spelled_derivatives_) ? spelled_derivatives_[i] : "";
      derivatives_.push_back(std::make_shared<Derivative>(
          name, i == linear_input_ ? formula_.transposed(i) : formula_.derivative(i, body), formula_.arity() + 1));
    }
  });
  return *derivatives_[input];
}

void FormulaOp::attach(Tensor& result, Operands operands) const {
  const std::size_t arity = operands.size();
  SmallVector<autograd::TapeRef, 2> edges;
  AxisMask read = 0;
  for (std::size_t i = 0; i < arity; ++i) {
    edges.push_back(autograd::tape_of(operands[i]->tensor()));
    if (!edges.back()) continue;
    for (const int source : derivative(i).sources) read |= axis_bit(source);
  }
  // Only what the wanted derivatives read is kept, in the order of the sources.
  SmallVector<Tensor, 2> saved;
  SmallVector<Scalar, 1> numbers;
  AxisMask is_number = 0;
  for (std::size_t i = 0; i <= arity; ++i) {
    if (!has_axis(read, i)) continue;
    if (i < arity && operands[i]->is_number()) {
      numbers.push_back(operands[i]->number());
      is_number |= axis_bit(i);
    } else {
      saved.push_back(i < arity ? operands[i]->tensor() : result);
    }
  }
  autograd::attach(result, name, std::move(edges), std::move(saved),
                   [this, read, is_number, numbers](const autograd::Backward& backward) {
                     const Derivative& rule = derivative(backward.input);
                     const int gradient = formula_.arity() + 1;
                     if (rule.op.formula_.terms().size() == 1 && !rule.sources.empty() && rule.sources[0] == gradient)
                       return backward.grad;
                     SmallVector<Operand, 4> inputs;
                     for (const int source : rule.sources) {
                       const AxisMask before = axis_bit(source) - 1;
                       if (source == gradient) {
                         inputs.push_back(backward.grad);
                       } else if (has_axis(is_number, source)) {
                         inputs.push_back(numbers[std::popcount(is_number & before)]);
                       } else {
                         inputs.push_back(backward.saved[std::popcount(read & ~is_number & before)]);
                       }
                     }
                     SmallVector<const Operand*, 4> pointers;
                     for (const Operand& input : inputs) pointers.push_back(&input);
                     Tensor share =
                         rule.op.record(pointers, backward.grad.shape(), backward.grad.dtype(), backward.grad.device());
                     const auto is_on_tape = [](const Operand& input) { return input.tensor().requires_grad(); };
                     if (is_grad_enabled() && std::ranges::any_of(inputs, is_on_tape)) rule.op.attach(share, pointers);
                     return share;
                   });
}

}  // namespace frit::ops
