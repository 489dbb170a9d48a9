#pragma once

#include <optional>

#include "frit/tensor.hpp"

// The recurrence behind `nn::LSTM`, `nn::GRU` and ONNX's recurrent operators.
namespace frit::detail {

// One direction of one layer, with checked shapes and the gates in PyTorch's order.
struct Recurrence {
  Tensor input;  // [steps, batch, features], with at least one step.
  Tensor h;      // [batch, size].
  Tensor c;      // [batch, hidden size]; only an LSTM has it.
  Tensor weight_ih;
  Tensor weight_hh;
  Tensor bias_ih;         // May be undefined,
  Tensor bias_hh;         // as may this
  Tensor weight_hr = {};  // and an LSTM's projection.
};

// What ONNX allows beyond PyTorch's LSTM and GRU. With any of it, each step is recorded as separate operations.
struct RecurrenceVariant {
  enum class Activation : std::uint8_t { Sigmoid, Tanh, Relu, Softsign, Softplus };

  bool has_gates = true;  // Without them the new state is the candidate, as in a plain RNN.
  Activation gate = Activation::Sigmoid;
  Activation candidate = Activation::Tanh;
  Activation output = Activation::Tanh;  // Of an LSTM's c.
  std::optional<double> clip = {};       // Limits what goes into the gates and the candidate.
  bool couples_gates = false;            // An LSTM's forget gate is 1 minus its input gate.
  bool resets_before_matmul = false;     // A GRU's reset gate scales h, not h's share of the candidate.
  Tensor peepholes = {};                 // [3, hidden size]: what the input, output and forget gates see of c.
  Tensor lengths = {};                   // [batch, 1]. Beyond its length a sequence's state rests and its output is 0.
};

struct RecurrenceResult {
  Tensor output;  // Each step's h, in the order of the input.
  Tensor h;       // After the step that came last,
  Tensor c;       // as is this.
};

// Goes through the sequence, from its end if `reversed`.
FRIT_API RecurrenceResult recur(const Recurrence& layer, bool reversed, const RecurrenceVariant& variant = {});

}  // namespace frit::detail
