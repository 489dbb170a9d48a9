#include <algorithm>

#include "autograd/hooks.hpp"
#include "ops/recording/axes.hpp"

namespace frit {
namespace {

using autograd::TapeRef;

// All results share one tape node, so that the rule runs once.
Tensors as_parts(Tensors values, const TapeRef& joint) {
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (is_inexact(values[i].dtype())) autograd::attach_part(values[i], joint, i);
  }
  return values;
}

Tensors apply(const GradientRule& rule, const autograd::Backward& backward) {
  const auto outputs = backward.saved.begin() + std::ssize(backward.node->inputs);
  GradientCall call{{backward.saved.begin(), outputs},
                    {outputs, backward.saved.end()},
                    {backward.parts.begin(), backward.parts.end()}};
  call.gradients.resize(call.outputs.size());
  for (std::size_t i = 0; i < call.outputs.size(); ++i) {
    if (!call.gradients[i].defined()) call.gradients[i] = zeros_like(call.outputs[i]);
  }
  if (is_grad_enabled()) call.outputs = as_parts(std::move(call.outputs), backward.node);
  Tensors gradients = rule(call);
  if (gradients.size() != call.inputs.size())
    fail<AutogradError>("backward: a user's rule returned ", gradients.size(), " gradients for ", call.inputs.size(),
                        " inputs");
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    const Shape& shape = call.inputs[i].shape();
    if (!gradients[i].defined()) gradients[i] = zeros_like(call.inputs[i]);
    const Shape& given = gradients[i].shape();
    const auto covers = [](std::int64_t own, std::int64_t size) { return own == size || own == 1; };
    if (given.size() < shape.size() || !std::equal(shape.begin(), shape.end(), given.end() - shape.size(), covers))
      fail<ShapeError>("backward: a user's rule returned shape ", given, " for input ", i, " of shape ", shape);
  }
  return gradients;
}

}  // namespace

Tensors autograd::joint_gradient(std::string_view op, const Tensors& outputs, const Tensors& inputs,
                                 std::function<Tensors(const Tensors&)> rule) {
  Tensors values;
  for (const Tensor& output : outputs) values.push_back(output.detach());
  if (values.empty() || !is_grad_enabled() || std::ranges::none_of(inputs, &Tensor::requires_grad)) return values;
  SmallVector<TapeRef, 2> edges;
  for (const Tensor& input : inputs) edges.push_back(tape_of(input));
  Tensor joint = values[0];
  attach(joint, op, std::move(edges), {}, [rule = std::move(rule), count = values.size()](const Backward& backward) {
    if (backward.memo.empty()) {
      Tensors gradients(backward.parts.begin(), backward.parts.end());
      gradients.resize(count);
      backward.memo = rule(gradients);
    }
    return backward.memo[backward.input];
  });
  return as_parts(std::move(values), tape_of(joint));
}

Tensors with_gradient(const Tensors& outputs, const Tensors& inputs, GradientRule rule) {
  constexpr std::string_view op = "a user's function";
  Tensors values;
  for (const Tensor& output : outputs) values.push_back(ops::wrap(ops::node_of(output, "with_gradient")));
  if (values.empty() || !is_grad_enabled() || std::ranges::none_of(inputs, &Tensor::requires_grad)) return values;
  SmallVector<TapeRef, 2> edges;
  for (const Tensor& input : inputs) edges.push_back(autograd::tape_of(input));
  SmallVector<Tensor, 2> saved(inputs.begin(), inputs.end());
  saved.append(values.begin(), values.end());
  Tensor joint = values[0];
  autograd::attach(joint, op, std::move(edges), std::move(saved),
                   [rule = std::move(rule)](const autograd::Backward& backward) {
                     if (backward.memo.empty()) backward.memo = apply(rule, backward);
                     return backward.memo[backward.input];
                   });
  autograd::tape_of(joint)->saved_result = 0;
  return as_parts(std::move(values), autograd::tape_of(joint));
}

}  // namespace frit
