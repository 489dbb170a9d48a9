#include "ops/nn/recurrence_unrolled.hpp"

#include "frit/ops.hpp"

namespace frit::ops {
namespace {

using detail::Recurrence;
using detail::RecurrenceVariant;
using Activation = RecurrenceVariant::Activation;

struct State {
  Tensor h;
  Tensor c;
};

Tensor activate(Activation activation, const Tensor& x, std::optional<double> limit = {}) {
  const Tensor limited = limit ? clip(x, -*limit, *limit) : x;
  switch (activation) {
    case Activation::Sigmoid: return sigmoid(limited);
    case Activation::Relu: return relu(limited);
    case Activation::Softsign: return softsign(limited);
    case Activation::Softplus: return softplus(limited);
    default: return tanh(limited);
  }
}

State lstm_step(const Recurrence& layer, const RecurrenceVariant& variant, const Tensor& sums, const Tensor& c) {
  const Tensors parts = split(sums, 4, 1);
  const auto gate = [&](const Tensor& part, std::int64_t peephole, const Tensor& seen) {
    return activate(variant.gate, variant.peepholes.defined() ? part + variant.peepholes[peephole] * seen : part,
                    variant.clip);
  };
  const Tensor input_gate = gate(parts[0], 0, c);
  const Tensor forget_gate = variant.couples_gates ? 1 - input_gate : gate(parts[1], 2, c);
  const Tensor next_c = forget_gate * c + input_gate * activate(variant.candidate, parts[2], variant.clip);
  const Tensor h = gate(parts[3], 1, next_c) * activate(variant.output, next_c);
  return {layer.weight_hr.defined() ? linear(h, layer.weight_hr) : h, next_c};
}

Tensor gru_step(const Recurrence& layer, const RecurrenceVariant& variant, const Tensor& from_input,
                const Tensor& from_state, const Tensor& h) {
  const Tensors a = split(from_input, 3, 1);
  const Tensors b = split(from_state, 3, 1);
  const Tensor reset_gate = activate(variant.gate, a[0] + b[0], variant.clip);
  const auto candidate_rows = [&](const Tensor& x) { return x.defined() ? x[Slice{2 * h.size(1)}] : x; };
  const Tensor recalled = variant.resets_before_matmul
                              ? linear(reset_gate * h, candidate_rows(layer.weight_hh), candidate_rows(layer.bias_hh))
                              : reset_gate * b[2];
  const Tensor candidate = activate(variant.candidate, a[2] + recalled, variant.clip);
  return candidate + activate(variant.gate, a[1] + b[1], variant.clip) * (h - candidate);
}

State next_state(const Recurrence& layer, const RecurrenceVariant& variant, const Tensor& from_input,
                 const State& state) {
  const Tensor from_state = linear(state.h, layer.weight_hh, layer.bias_hh);
  if (state.c.defined()) return lstm_step(layer, variant, from_input + from_state, state.c);
  if (variant.has_gates) return {gru_step(layer, variant, from_input, from_state, state.h), {}};
  return {activate(variant.candidate, from_input + from_state, variant.clip), {}};
}

}  // namespace

detail::RecurrenceResult unrolled(const Recurrence& layer, bool reversed, const RecurrenceVariant& variant) {
  Tensors steps = unstack(linear(layer.input, layer.weight_ih, layer.bias_ih));
  State state{layer.h, layer.c};
  for (std::int64_t i = 0; i < std::ssize(steps); ++i) {
    const std::int64_t time = reversed ? std::ssize(steps) - 1 - i : i;
    const State next = next_state(layer, variant, steps[time], state);
    const auto or_else = [&](const Tensor& made, const Operand& other) {
      return variant.lengths.defined() && made.defined() ? where(time < variant.lengths, made, other) : made;
    };
    steps[time] = or_else(next.h, 0);
    state = {or_else(next.h, state.h), or_else(next.c, state.c)};
  }
  return {stack(steps), state.h, state.c};
}

}  // namespace frit::ops
