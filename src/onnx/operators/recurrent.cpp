// RNN, GRU and LSTM, step by step. The inputs' share of the gates is one product for the whole sequence.
#include <algorithm>

#include "onnx/operators/common.hpp"

namespace frit::onnx::importer {
namespace {

enum class Kind : std::uint8_t { Rnn, Gru, Lstm };
enum Input : std::uint8_t { X, W, R, B, Lengths, FirstH, FirstC, Peepholes };

struct State {
  Tensor h;
  Tensor c;
};

// One direction of one layer.
class Pass {
 public:
  Pass(const Call& c, Kind kind, std::int64_t direction, const Tensor& x)
      : c_(c),
        kind_(kind),
        direction_(direction),
        recurrent_(wide(c.ranked(R, 3)[direction])),
        size_(recurrent_.size(1)) {
    const std::int64_t gates = size_ * (kind == Kind::Rnn ? 1 : kind == Kind::Gru ? 3 : 4);
    if (recurrent_.size(0) != gates) fail<ShapeError>("R needs ", gates, " rows, not shape ", c.shape(R));
    const Tensor biases = c.has(B) ? reshape(wide(c[B][direction]), {2, gates}) : zeros({2, gates}, {x.dtype()});
    fed_ = linear(x, wide(c.ranked(W, 3)[direction]), biases[0]);
    bias_ = biases[1];
    if (c.has(Peepholes)) peepholes_ = reshape(wide(c[Peepholes][direction]), {3, size_});
  }

  [[nodiscard]] Tensor first(Input input) const {
    const Shape shape{fed_.size(1), size_};
    if (!c_.has(input)) return zeros(shape, {fed_.dtype()});
    return broadcast_to(wide(sliced(c_.ranked(input, 3), c_.flag("layout") ? 1 : 0, direction_)), shape);
  }

  [[nodiscard]] State step(std::int64_t time, const State& state) const {
    const Tensor fed = fed_[time];
    if (kind_ == Kind::Gru) return {gru(fed, state.h)};
    const Tensor sums = fed + linear(state.h, recurrent_, bias_);
    if (kind_ == Kind::Rnn) return {activated(0, sums)};
    const auto peeping = [&](std::int64_t index, const Tensor& cell) {
      return activated(0, peepholes_.defined() ? gate(sums, index) + peepholes_[index] * cell : gate(sums, index));
    };
    const Tensor lets_in = peeping(0, state.c);
    const Tensor keeps = c_.flag("input_forget") ? 1 - lets_in : peeping(2, state.c);
    const Tensor cell = keeps * state.c + lets_in * activated(1, gate(sums, 3));
    return {peeping(1, cell) * function(2, cell), cell};
  }

 private:
  [[nodiscard]] Tensor gate(const Tensor& all, std::int64_t index) const {
    return sliced(all, -1, Slice{index * size_, (index + 1) * size_});
  }

  [[nodiscard]] Tensor gru(const Tensor& fed, const Tensor& h) const {
    const Tensor held = linear(h, recurrent_, bias_);
    const Tensor keeps = activated(0, gate(fed, 0) + gate(held, 0));
    const Tensor resets = activated(0, gate(fed, 1) + gate(held, 1));
    const Tensor recalled = c_.flag("linear_before_reset")
                                ? resets * gate(held, 2)
                                : linear(resets * h, recurrent_[Slice{2 * size_}], gate(bias_, 2));
    return (1 - keeps) * activated(1, gate(fed, 2) + recalled) + keeps * h;
  }

  [[nodiscard]] Tensor function(std::int64_t index, const Tensor& x) const {
    std::string_view name = index == 0 && kind_ != Kind::Rnn ? "Sigmoid" : "Tanh";
    if (const Attribute* given = c_.attribute("activations", Attribute::Kind::Texts)) {
      const std::int64_t place = direction_ * (static_cast<int>(kind_) + 1) + index;
      if (place >= std::ssize(given->texts)) fail<ValueError>("it has too few activations");
      name = given->texts[place];
    }
    if (name == "Sigmoid") return sigmoid(x);
    if (name == "Softsign") return softsign(x);
    if (name == "Softplus") return softplus(x);
    return name == "Relu" ? relu(x) : tanh(x);
  }

  [[nodiscard]] Tensor activated(std::int64_t index, const Tensor& x) const {
    return function(index, c_.has_attribute("clip") ? clip(x, -c_.real("clip"), c_.real("clip")) : x);
  }

  const Call& c_;
  Kind kind_;
  std::int64_t direction_;
  Tensor recurrent_;
  std::int64_t size_;
  Tensor fed_;
  Tensor bias_;
  Tensor peepholes_;
};

Value run_layer(Call& c, Kind kind) {
  const bool batch_first = c.flag("layout");
  const Tensor x = wide(batch_first ? transpose(c.ranked(X, 3), 0, 1) : c.ranked(X, 3));
  const std::string_view way = c.word("direction", "forward");
  const Tensor lengths = c.has(Lengths) ? reshape(c[Lengths], {x.size(1), 1}) : Tensor();
  Tensors sequences;
  Tensors last_h;
  Tensors last_c;
  for (std::int64_t direction = 0; direction < (way == "bidirectional" ? 2 : 1); ++direction) {
    const Pass pass(c, kind, direction, x);
    const bool backwards = way == "reverse" || direction == 1;
    State state{pass.first(FirstH), pass.first(FirstC)};
    Tensors outputs;
    for (std::int64_t round = 0; round < x.size(0); ++round) {
      const std::int64_t time = backwards ? x.size(0) - 1 - round : round;
      const State next = pass.step(time, state);
      // Beyond a sequence's end the state rests, and the output is zero.
      const auto or_else = [&](const Tensor& made, const Operand& other) {
        return lengths.defined() && made.defined() ? where(time < lengths, made, other) : made;
      };
      outputs.push_back(or_else(next.h, 0));
      state = {or_else(next.h, state.h), or_else(next.c, state.c)};
    }
    if (backwards) std::ranges::reverse(outputs);
    sequences.push_back(outputs.empty() ? zeros(joined({0}, state.h.shape()), {x.dtype()}) : stack(outputs));
    last_h.push_back(state.h);
    last_c.push_back(state.c);
  }
  const DType dtype = c.value(X).dtype();
  c.set(1, stack(last_h, batch_first ? 1 : 0).to(dtype));
  if (kind == Kind::Lstm) c.set(2, stack(last_c, batch_first ? 1 : 0).to(dtype));
  const Tensor all = stack(sequences, 1).to(dtype);
  return batch_first ? permute_dims(all, {2, 0, 1, 3}) : all;
}

constexpr Operator table[]{
    {"GRU", [](Call& c) { return run_layer(c, Kind::Gru); }, 3, 6,
     "activations=Sigmoid|Tanh|Relu|Softsign|Softplus clip direction=forward|reverse|bidirectional hidden_size layout "
     "linear_before_reset",
     Layer},
    {"LSTM", [](Call& c) { return run_layer(c, Kind::Lstm); }, 3, 8,
     "activations=Sigmoid|Tanh|Relu|Softsign|Softplus clip direction=forward|reverse|bidirectional hidden_size "
     "input_forget layout",
     Layer},
    {"RNN", [](Call& c) { return run_layer(c, Kind::Rnn); }, 3, 6,
     "activations=Sigmoid|Tanh|Relu|Softsign|Softplus clip direction=forward|reverse|bidirectional hidden_size layout",
     Layer},
};

}  // namespace

Operators recurrent_operators() { return table; }

}  // namespace frit::onnx::importer
