// Only what depends on the step before is unrolled: one matmul and one fused kernel. All else is done for all steps at
// once, by the callers.
#include "ops/nn/recurrence_steps.hpp"

#include <array>

#include "core/dtype.hpp"

namespace frit::ops {
namespace {

using kernel::Formula;

// The slice of `value` at `position` along `axis`.
Value at(Value value, std::size_t axis, std::int64_t position) {
  const auto others = [axis](const Shape& sizes) { return reduced_shape(sizes, axis_bit(axis), false); };
  value.offset.constant += position * value.strides[axis];
  value.shape = others(value.shape);
  value.strides = others(value.strides);
  return value;
}

// What the four lowerings share.
class Unroller {
 public:
  Unroller(Builder& builder, const Call& call, const SequenceAttributes& attributes)
      : builder_(builder),
        steps_(call.shape[0]),
        dtype_(call.dtype),
        reversed_(attributes.reversed),
        tf32_(attributes.tf32),
        factor_dtype_(attributes.factor_dtype) {}

  [[nodiscard]] std::int64_t steps() const { return steps_; }
  // The part of a sequence that belongs to the step that comes `step`-th in the forward pass.
  [[nodiscard]] Value part(const Value& sequence, std::int64_t step) const {
    return at(sequence, 0, reversed_ ? steps_ - 1 - step : step);
  }
  // Storage for a value of `shape` from each step. It is never written if nobody reads it.
  [[nodiscard]] Value sequence(Shape shape) const {
    shape.insert(shape.begin(), steps_);
    return builder_.allocate(shape, dtype_);
  }
  void keep(const Value& sequence, std::int64_t step, const Value& value) const {
    const Value target = part(sequence, step);
    builder_.write(sequence, value, target.strides, target.offset);
  }

  [[nodiscard]] Value map(const Formula& formula, Values inputs) const {
    return builder_.map(formula, widened(dtype_), std::move(inputs));
  }
  [[nodiscard]] Value zeros(const Shape& shape) const { return builder_.full(shape, 0, widened(dtype_)); }

  [[nodiscard]] Value factor(const Value& value) const { return builder_.cast(value, factor_dtype_); }
  // Rows are read faster than columns, which pays for the copy after a few steps.
  [[nodiscard]] Value transposed(const Value& weight) const {
    const Value view = factor(plan::permute(weight, {1, 0}));
    return steps_ > 4 && view.strides[1] != 1 ? builder_.clone(view) : view;
  }
  [[nodiscard]] Value matmul(const Value& a, const Value& b, const std::optional<Value>& bias = {}) const {
    return builder_.matmul(factor(a), b, bias, tf32_);
  }

  // The last axis of `value`, cut into `count` gates.
  [[nodiscard]] static Values gates(Value value, std::int64_t count) {
    value.shape.back() /= count;
    Values found(count, value);
    for (std::int64_t i = 0; i < count; ++i) found[i].offset.constant += i * value.shape.back() * value.strides.back();
    return found;
  }

 private:
  Builder& builder_;
  std::int64_t steps_;
  DType dtype_;
  bool reversed_;
  bool tf32_;
  DType factor_dtype_;
};

const Formula& sigmoid_of_sum() {
  static const Formula formula("a, b", "1 / (1 + exp(-(a + b)))");
  return formula;
}

Values lower_lstm(Builder& builder, const Call& call, const SequenceAttributes& attributes) {
  static const Formula candidate("a, b", "tanh(a + b)");
  static const Formula next_cell("i, f, g, c", "f * c + i * g");
  static const Formula shown("o, c", "o * tanh(c)");
  const Unroller loop(builder, call, attributes);
  Value h = call.inputs[1];
  Value c = call.inputs[2];
  const Value weight = loop.transposed(call.inputs[3]);
  const auto projection = call.inputs.size() > 4 ? std::optional(loop.transposed(call.inputs[4])) : std::nullopt;
  const Value output = loop.sequence(h.shape);
  Values kept;
  while (kept.size() < 5) kept.push_back(loop.sequence(c.shape));
  for (std::int64_t step = 0; step < loop.steps(); ++step) {
    const Values from_input = Unroller::gates(loop.part(call.inputs[0], step), 4);
    Values gates = Unroller::gates(loop.matmul(h, weight), 4);
    for (std::size_t i = 0; i < 4; ++i)
      gates[i] = loop.map(i == 2 ? candidate : sigmoid_of_sum(), {from_input[i], gates[i]});
    c = loop.map(next_cell, {gates[0], gates[1], gates[2], c});
    h = loop.map(shown, {gates[3], c});
    for (std::size_t i = 0; i < 5; ++i) loop.keep(kept[i], step, i < 4 ? gates[i] : c);
    if (projection) h = loop.matmul(h, *projection);
    loop.keep(output, step, h);
  }
  kept.insert(kept.begin(), {output, c});
  return kept;
}

Values lower_gru(Builder& builder, const Call& call, const SequenceAttributes& attributes) {
  static const Formula candidate("a, r, b", "tanh(a + r * b)");
  static const Formula next_state("z, n, h", "n + z * (h - n)");
  const Unroller loop(builder, call, attributes);
  Value h = call.inputs[1];
  const Value weight = loop.transposed(call.inputs[2]);
  const auto bias = call.inputs.size() > 3 ? std::optional(call.inputs[3]) : std::nullopt;
  Values kept;
  while (kept.size() < 5) kept.push_back(loop.sequence(h.shape));
  for (std::int64_t step = 0; step < loop.steps(); ++step) {
    const Values from_input = Unroller::gates(loop.part(call.inputs[0], step), 3);
    const Values from_state = Unroller::gates(loop.matmul(h, weight, bias), 3);
    const Value r = loop.map(sigmoid_of_sum(), {from_input[0], from_state[0]});
    const Value z = loop.map(sigmoid_of_sum(), {from_input[1], from_state[1]});
    const Value n = loop.map(candidate, {from_input[2], r, from_state[2]});
    h = loop.map(next_state, {z, n, h});
    const std::array values{h, r, z, n, from_state[2]};
    for (std::size_t i = 0; i < 5; ++i) loop.keep(kept[i], step, values[i]);
  }
  return kept;
}

// A backward step has one point for each element of each gate, [batch, gates, size], since the next matmul needs their
// gradients side by side. What the gates share is worked out at each of them, which keeps it in the one kernel.
class GatePoints {
 public:
  GatePoints(const Shape& state, std::int64_t gates) : shape_{state[0], gates, state[1]} {}

  [[nodiscard]] const Shape& shape() const { return shape_; }
  [[nodiscard]] Shape joined() const { return {shape_[0], shape_[1] * shape_[2]}; }
  [[nodiscard]] Value gate() const { return plan::positions(shape_, axis_bit(1)); }
  Value operator()(const Value& value) const { return plan::broadcast(plan::insert_axis(value, 1), shape_); }

 private:
  Shape shape_;
};

const Formula& sum_of_two() {
  static const Formula formula(kernel::Prim::Add);
  return formula;
}

Values lower_lstm_gradient(Builder& builder, const Call& call, const SequenceAttributes& attributes) {
  static const Formula squashed(kernel::Prim::Tanh);
  static const Formula of_cell("later, dh, o, t", "later + dh * o * (1 - t * t)");
  static const Formula of_gate("k, dc, dh, i, f, g, o, t, before",
                               "s = where(k == 0, i, where(k == 1, f, o)); where(k == 3, dh, dc) * where(k == 2, "
                               "i * (1 - g * g), s * (1 - s) * where(k == 0, g, where(k == 1, before, t)))");
  static const Formula forgotten(kernel::Prim::Multiply);
  const Unroller loop(builder, call, attributes);
  const Value& first_c = call.inputs[7];
  const GatePoints points(first_c.shape, 4);
  const Value weight = loop.factor(call.inputs[8]);
  const auto projection = call.inputs.size() > 9 ? std::optional(loop.factor(call.inputs[9])) : std::nullopt;
  const Shape state = loop.part(call.inputs[0], 0).shape;
  const Value sums = loop.sequence(points.shape());
  const Value states = loop.sequence(state);
  Value later_h = loop.zeros(state);
  Value later_c = points(call.inputs[1]);
  for (std::int64_t step = loop.steps(); step-- > 0;) {
    const auto saved = [&](std::size_t input) { return points(loop.part(call.inputs[input], step)); };
    Value dh;
    if (projection) {
      const Value projected = loop.map(sum_of_two(), {later_h, loop.part(call.inputs[0], step)});
      loop.keep(states, step, projected);
      dh = points(loop.matmul(projected, *projection));
    } else {
      dh = loop.map(sum_of_two(), {points(later_h), saved(0)});
    }
    const Value t = loop.map(squashed, {saved(6)});
    const Value dc = loop.map(of_cell, {later_c, dh, saved(5), t});
    const Value before = points(step == 0 ? first_c : loop.part(call.inputs[6], step - 1));
    const Value gates = loop.map(of_gate, {points.gate(), dc, dh, saved(2), saved(3), saved(4), saved(5), t, before});
    loop.keep(sums, step, gates);
    later_c = loop.map(forgotten, {dc, saved(3)});
    later_h = loop.matmul(builder.reshape(gates, points.joined()), weight);
  }
  return {sums, later_h, at(later_c, 1, 0), states};
}

Values lower_gru_gradient(Builder& builder, const Call& call, const SequenceAttributes& attributes) {
  static const Formula total("a, b, c", "a + b + c");
  static const Formula of_input(
      "k, dh, r, z, n, b, before",
      "dh * (1 - z) * where(k == 1, (before - n) * z, (1 - n * n) * where(k == 0, b * r * (1 - r), 1))");
  static const Formula of_state("k, d, r", "where(k == 2, d * r, d)");
  static const Formula carried(kernel::Prim::Multiply);
  const Unroller loop(builder, call, attributes);
  const Value& first_h = call.inputs[6];
  const GatePoints points(first_h.shape, 3);
  const Value weight = loop.factor(call.inputs[7]);
  const Value input_shares = loop.sequence(points.shape());
  const Value state_shares = loop.sequence(points.shape());
  Value through_gates = loop.zeros(first_h.shape);
  Value direct = loop.zeros(points.shape());
  for (std::int64_t step = loop.steps(); step-- > 0;) {
    const auto saved = [&](std::size_t input) { return points(loop.part(call.inputs[input], step)); };
    const Value dh = loop.map(total, {points(through_gates), direct, saved(0)});
    const Value before = points(step == 0 ? first_h : loop.part(call.inputs[1], step - 1));
    const Value input_share = loop.map(of_input, {points.gate(), dh, saved(2), saved(3), saved(4), saved(5), before});
    const Value state_share = loop.map(of_state, {points.gate(), input_share, saved(2)});
    loop.keep(input_shares, step, input_share);
    loop.keep(state_shares, step, state_share);
    direct = loop.map(carried, {dh, saved(3)});
    through_gates = loop.matmul(builder.reshape(state_share, points.joined()), weight);
  }
  return {input_shares, loop.map(sum_of_two(), {through_gates, at(direct, 1, 0)}), state_shares};
}

}  // namespace

constexpr SequenceOp lstm_op{{.name = "lstm", .autocast = AutocastClass::Narrow, .traced_as = TracedAs::Lstm},
                             lower_lstm};
constexpr SequenceOp gru_op{{.name = "gru", .autocast = AutocastClass::Narrow, .traced_as = TracedAs::Gru}, lower_gru};
constexpr SequenceOp lstm_gradient{{"lstm gradient"}, lower_lstm_gradient};
constexpr SequenceOp gru_gradient{{"gru gradient"}, lower_gru_gradient};

}  // namespace frit::ops
