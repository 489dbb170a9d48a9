// RNN, GRU and LSTM: their inputs and attributes, as those of frit's recurrence.
#include "frit/ops/recurrence.hpp"
#include "onnx/operators/common.hpp"

namespace frit::onnx::importer {
namespace {

enum class Kind : std::uint8_t { Rnn, Gru, Lstm };
enum Input : std::uint8_t { X, W, R, B, Lengths, FirstH, FirstC, Peepholes };

using detail::RecurrenceVariant;
using Activation = RecurrenceVariant::Activation;

// ONNX orders an LSTM's gates i, o, f, g and a GRU's z, r, n. PyTorch has i, f, g, o and r, z, n.
Tensor in_pytorch_order(const Tensor& rows, Kind kind) {
  if (kind == Kind::Rnn) return rows;
  const Tensors gates = split(rows, kind == Kind::Gru ? 3 : 4);
  return concat(kind == Kind::Gru ? Tensors{gates[1], gates[0], gates[2]}
                                  : Tensors{gates[0], gates[2], gates[3], gates[1]});
}

detail::Recurrence layer_of(const NodeContext& c, Kind kind, std::int64_t direction, const Tensor& x) {
  const std::int64_t size = c.ranked(R, 3).size(2);
  const std::int64_t rows = product({size, kind == Kind::Rnn ? 1 : kind == Kind::Gru ? 3 : 4});
  if (size == 0 || c.shape(R)[1] != rows) fail<ShapeError>("R needs ", rows, " rows, not shape ", c.shape(R));
  if (c.ranked(W, 3).size(1) != rows) fail<ShapeError>("W needs ", rows, " rows, not shape ", c.shape(W));
  const auto first = [&](Input input) {
    if (!c.has(input)) return zeros({x.size(1), size}, {x.dtype()});
    return broadcast_to(wide(sliced(c.ranked(input, 3), c.flag("layout") ? 1 : 0, direction)), {x.size(1), size});
  };
  const auto weight = [&](Input input) { return in_pytorch_order(wide(c[input][direction]), kind); };
  const auto bias = [&](std::int64_t half) {
    return c.has(B) ? in_pytorch_order(reshape(wide(c[B][direction]), {2, rows})[half], kind) : Tensor();
  };
  return {x, first(FirstH), kind == Kind::Lstm ? first(FirstC) : Tensor(), weight(W), weight(R), bias(0), bias(1)};
}

Activation activation_named(std::string_view name) {
  if (name == "Sigmoid") return Activation::Sigmoid;
  if (name == "Softsign") return Activation::Softsign;
  if (name == "Softplus") return Activation::Softplus;
  return name == "Relu" ? Activation::Relu : Activation::Tanh;
}

RecurrenceVariant variant_of(const NodeContext& c, Kind kind, std::int64_t direction, const Shape& state) {
  RecurrenceVariant variant{.has_gates = kind != Kind::Rnn,
                            .couples_gates = c.flag("input_forget"),
                            .resets_before_matmul = kind == Kind::Gru && !c.flag("linear_before_reset")};
  if (c.has_attribute("clip")) variant.clip = c.real("clip");
  if (c.has(Peepholes)) variant.peepholes = reshape(wide(c[Peepholes][direction]), {3, state[1]});
  if (c.has(Lengths)) variant.lengths = reshape(c[Lengths], {state[0], 1});
  if (const Attribute* given = c.attribute("activations", Attribute::Kind::Texts)) {
    const std::int64_t count = static_cast<int>(kind) + 1;
    if ((direction + 1) * count > std::ssize(given->texts)) fail<ValueError>("it has too few activations");
    const auto own = [&](std::int64_t i) { return activation_named(given->texts[direction * count + i]); };
    variant.gate = own(0);
    variant.candidate = own(kind == Kind::Rnn ? 0 : 1);
    if (kind == Kind::Lstm) variant.output = own(2);
  }
  return variant;
}

Value run_layer(NodeContext& c, Kind kind) {
  const bool batch_first = c.flag("layout");
  const Tensor x = wide(batch_first ? transpose(c.ranked(X, 3), 0, 1) : c.ranked(X, 3));
  const std::string_view way = c.word("direction", "forward");
  Tensors sequences;
  Tensors last_h;
  Tensors last_c;
  for (std::int64_t direction = 0; direction < (way == "bidirectional" ? 2 : 1); ++direction) {
    const detail::Recurrence layer = layer_of(c, kind, direction, x);
    const Shape& state = layer.h.shape();
    const detail::RecurrenceResult result =
        x.size(0) == 0 ? detail::RecurrenceResult{zeros(joined({0}, state), {x.dtype()}), layer.h, layer.c}
                       : recur(layer, way == "reverse" || direction == 1, variant_of(c, kind, direction, state));
    sequences.push_back(result.output);
    last_h.push_back(result.h);
    last_c.push_back(result.c);
  }
  const DType dtype = c.value(X).dtype();
  c.set(1, stack(last_h, batch_first ? 1 : 0).to(dtype));
  if (kind == Kind::Lstm) c.set(2, stack(last_c, batch_first ? 1 : 0).to(dtype));
  const Tensor all = stack(sequences, 1).to(dtype);
  return batch_first ? permute_dims(all, {2, 0, 1, 3}) : all;
}

constexpr Operator table[]{
    {"GRU", [](NodeContext& c) { return run_layer(c, Kind::Gru); }, 3, 6,
     "activations=Sigmoid|Tanh|Relu|Softsign|Softplus clip direction=forward|reverse|bidirectional hidden_size layout "
     "linear_before_reset",
     Layer},
    {"LSTM", [](NodeContext& c) { return run_layer(c, Kind::Lstm); }, 3, 8,
     "activations=Sigmoid|Tanh|Relu|Softsign|Softplus clip direction=forward|reverse|bidirectional hidden_size "
     "input_forget layout",
     Layer},
    {"RNN", [](NodeContext& c) { return run_layer(c, Kind::Rnn); }, 3, 6,
     "activations=Sigmoid|Tanh|Relu|Softsign|Softplus clip direction=forward|reverse|bidirectional hidden_size layout",
     Layer},
};

}  // namespace

Operators recurrent_operators() { return table; }

}  // namespace frit::onnx::importer
