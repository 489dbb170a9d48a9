#include "frit/ops/recurrence.hpp"

#include "core/settings.hpp"
#include "kernel/backend.hpp"
#include "ops/nn/recurrence_steps.hpp"
#include "ops/nn/recurrence_unrolled.hpp"
#include "ops/recording/autocast.hpp"
#include "ops/recording/axes.hpp"
#include "ops/recording/tracer.hpp"

namespace frit::ops {
namespace {

// Undefined inputs, which come last, are left out. The first input is a sequence.
Tensors record(const SequenceOp& op, const Tensors& inputs, const std::vector<Shape>& results, bool reversed) {
  const DType dtype = inputs[0].dtype();
  // Otherwise the weights would be widened at every step.
  const DType factors = kernel::capabilities(inputs[0].device()).multiplies_fast(dtype) ? dtype : widened(dtype);
  Record node(op, inputs[0].shape(), dtype, {reversed, settings().tf32_matmul, factors});
  for (const Tensor& input : inputs) {
    if (input.defined()) node.input(input);
  }
  std::vector<Record::Part> parts;
  parts.reserve(results.size());
  for (const Shape& shape : results) parts.push_back({shape, dtype});
  return node.submit_tuple(parts);
}

// The tape's inputs, which are also its first saved values. The forward operation's results follow them.
enum Input : std::uint8_t { X, H, C, WeightIh, WeightHh, BiasIh, BiasHh, WeightHr, Output };

Tensors run_forward(const Tensors& in, bool reversed) {
  const NoGrad untaped;
  const Shape output{in[X].size(0), in[H].size(0), in[H].size(1)};
  if (!in[C].defined()) {
    return record(gru_op, {linear(in[X], in[WeightIh], in[BiasIh]), in[H], in[WeightHh], in[BiasHh]},
                  std::vector(5, output), reversed);
  }
  Tensor bias = in[BiasIh].defined() ? in[BiasIh] : in[BiasHh];
  if (in[BiasIh].defined() && in[BiasHh].defined()) bias = in[BiasIh] + in[BiasHh];
  std::vector shapes(7, with_size(output, -1, in[C].size(1)));
  shapes[0] = output;
  shapes[1] = in[C].shape();
  return record(lstm_op, {linear(in[X], in[WeightIh], bias), in[H], in[C], in[WeightHh], in[WeightHr]}, shapes,
                reversed);
}

detail::Recurrence layer_of(const Tensors& in) {
  return {in[X], in[H], in[C], in[WeightIh], in[WeightHh], in[BiasIh], in[BiasHh], in[WeightHr]};
}

// The output and the last c in one vector, for higher derivatives.
Tensor composed(const Tensors& in, bool reversed) {
  const auto [output, h, c] = unrolled(layer_of(in), reversed);
  return c.defined() ? concat({flatten(output), flatten(c)}) : flatten(output);
}

// One step of a trace; but other formats have no projection, so that is unrolled.
Tensors traced_forward(const Tensors& in, bool reversed) {
  if (!in[WeightHr].defined()) {
    return traced(
        in[C].defined() ? lstm_op : gru_op, [&] { return TracedCall(in, tracing::RecurrenceAttributes{reversed}); },
        [&] {
          Tensors results = run_forward(in, reversed);
          results.resize(in[C].defined() ? 2 : 1);
          return results;
        });
  }
  const auto [output, h, c] = unrolled(layer_of(in), reversed);
  return {output, c};
}

// The gradient of a weight that was applied to each step of `inputs`.
Tensor weight_gradient(const Tensor& gradients, const Tensor& inputs) {
  return matmul(transpose(flatten(gradients, 0, 1)), flatten(inputs, 0, 1));
}

// The h that each step started from.
Tensor earlier_states(const Tensor& first, const Tensor& output, bool reversed) {
  Tensor start = first[newaxis];
  if (output.size(0) == 1) return start;
  return reversed ? concat({output[Slice{1}], start}) : concat({start, output[Slice{0, -1}]});
}

Tensor gradient_of(const autograd::Backward& backward, bool reversed) {
  const std::span<const Tensor> in = backward.saved;
  const std::span<const Tensor> kept = in.subspan(Output + 1);
  const bool is_lstm = in[C].defined();
  const auto incoming = [&](std::size_t part, const Tensor& like) {
    return part < backward.parts.size() && backward.parts[part].defined() ? backward.parts[part] : zeros_like(like);
  };
  Tensors& found = backward.memo;
  if (is_grad_enabled()) {
    Tensor seed = flatten(incoming(0, in[Output]));
    if (is_lstm) seed = concat({seed, flatten(incoming(1, in[C]))});
    return autograd::gradient_through(
        {seed, backward.input, backward.input_shape, in, found, backward.node, {}, backward.scattered},
        {in.begin(), in.begin() + Output}, [reversed](const Tensors& inputs) { return composed(inputs, reversed); });
  }
  const Shape gates = with_size(in[Output].shape(), -1, in[WeightHh].size(0));
  if (found.empty() && is_lstm) {
    std::vector shapes{gates, in[H].shape(), in[C].shape()};
    if (in[WeightHr].defined()) shapes.push_back(in[Output].shape());
    found = record(lstm_gradient,
                   {incoming(0, in[Output]), incoming(1, in[C]), kept[1], kept[2], kept[3], kept[4], kept[5], in[C],
                    in[WeightHh], in[WeightHr]},
                   shapes, reversed);
  } else if (found.empty()) {
    found = record(gru_gradient,
                   {incoming(0, in[Output]), in[Output], kept[0], kept[1], kept[2], kept[3], in[H], in[WeightHh]},
                   {gates, in[H].shape(), gates}, reversed);
  }
  const Tensor& of_state_share = found[is_lstm ? 0 : 2];
  switch (backward.input) {
    case X: return matmul(found[0], in[WeightIh]);
    case H: return found[1];
    case C: return found[2];
    case WeightIh: return weight_gradient(found[0], in[X]);
    case WeightHh: return weight_gradient(of_state_share, earlier_states(in[H], in[Output], reversed));
    case BiasIh: return found[0];
    case BiasHh: return of_state_share;
    default: return weight_gradient(found[3], kept[4] * tanh(kept[5]));
  }
}

bool is_standard(const detail::RecurrenceVariant& variant) {
  using enum detail::RecurrenceVariant::Activation;
  return variant.has_gates && variant.gate == Sigmoid && variant.candidate == Tanh && variant.output == Tanh &&
         !variant.clip && !variant.couples_gates && !variant.resets_before_matmul && !variant.peepholes.defined() &&
         !variant.lengths.defined();
}

// The output and the last c, from one node.
std::array<Tensor, 2> fused(const detail::Recurrence& layer, bool reversed) {
  Tensors in{layer.input,     layer.h,       layer.c,       layer.weight_ih,
             layer.weight_hh, layer.bias_ih, layer.bias_hh, layer.weight_hr};
  DType dtype = bool_;
  for (Tensor& input : in) {
    input = autocast(layer.c.defined() ? lstm_op : gru_op, input);
    if (input.defined()) dtype = result_type(dtype, input.dtype());
  }
  for (Tensor& input : in) {
    if (input.defined()) input = input.to(dtype);
  }
  const bool is_lstm = layer.c.defined();
  const auto portable = [&]() -> std::array<Tensor, 2> {
    const Tensors results = traced_forward(in, reversed);
    return {results[0], is_lstm ? results[1] : Tensor()};
  };
  return decomposed_in_traces(portable, [&]() -> std::array<Tensor, 2> {
    const Tensors results = run_forward(in, reversed);
    std::array shown{results[0], is_lstm ? results[1] : Tensor()};
    if (is_grad_enabled() && std::ranges::any_of(in, &Tensor::requires_grad)) {
      SmallVector<autograd::TapeRef, 2> edges;
      for (const Tensor& input : in) edges.push_back(autograd::tape_of(input));
      SmallVector<Tensor, 2> saved(in.begin(), in.end());
      saved.append(results.begin(), results.end());
      // Both results hang on one node, so that the rule sees their gradients together.
      const std::string_view name = (is_lstm ? lstm_op : gru_op).name;
      Tensor joint = results[0];
      autograd::attach(joint, name, std::move(edges), std::move(saved),
                       [reversed](const autograd::Backward& backward) { return gradient_of(backward, reversed); });
      autograd::tape_of(joint)->saved_result = 0;
      for (int part = 0; part < (is_lstm ? 2 : 1); ++part)
        autograd::attach_part(shown[part], autograd::tape_of(joint), part);
    }
    return shown;
  });
}

}  // namespace
}  // namespace frit::ops

namespace frit::detail {

RecurrenceResult recur(const Recurrence& layer, bool reversed, const RecurrenceVariant& variant) {
  if (!ops::is_standard(variant)) return ops::unrolled(layer, reversed, variant);
  const auto [output, c] = ops::fused(layer, reversed);
  return {output, output.size(0) == 1 ? squeeze(output, 0) : output[reversed ? 0 : -1], c};
}

}  // namespace frit::detail
