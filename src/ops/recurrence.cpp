// A whole sequence is one node, and so is its gradient; their lowerings unroll the steps. Only what depends on the step
// before is done there: one product and one fused kernel. All else is done for all steps at once.
#include "ops/recurrence.hpp"

#include "core/settings.hpp"
#include "ops/autocast.hpp"
#include "ops/axes.hpp"
#include "ops/tracer.hpp"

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

// What the four lowerings share. The attributes are whether it is reversed, and whether TF32 is allowed; and the dtype
// of the products' factors.
class Unroller {
 public:
  Unroller(Builder& builder, const Call& call)
      : builder_(builder),
        steps_(call.shape[0]),
        dtype_(call.dtype),
        reversed_(call.attributes[0] != 0),
        tf32_(call.attributes[1] != 0),
        factor_dtype_(static_cast<DType>(call.attributes[2])) {}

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
  [[nodiscard]] Value product(const Value& a, const Value& b, const std::optional<Value>& bias = {}) const {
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

// From the projected input, h, c, weight_hh and perhaps weight_hr to the output, the last c, and what the gradient
// reads: the four gates and c of each step.
Values lower_lstm(const Operation& /*self*/, Builder& builder, const Call& call) {
  static const Formula candidate("a, b", "tanh(a + b)");
  static const Formula next_cell("i, f, g, c", "f * c + i * g");
  static const Formula shown("o, c", "o * tanh(c)");
  const Unroller loop(builder, call);
  Value h = call.inputs[1];
  Value c = call.inputs[2];
  const Value weight = loop.transposed(call.inputs[3]);
  const auto projection = call.inputs.size() > 4 ? std::optional(loop.transposed(call.inputs[4])) : std::nullopt;
  const Value output = loop.sequence(h.shape);
  Values kept;
  while (kept.size() < 5) kept.push_back(loop.sequence(c.shape));
  for (std::int64_t step = 0; step < loop.steps(); ++step) {
    const Values from_input = Unroller::gates(loop.part(call.inputs[0], step), 4);
    Values gates = Unroller::gates(loop.product(h, weight), 4);
    for (std::size_t i = 0; i < 4; ++i)
      gates[i] = loop.map(i == 2 ? candidate : sigmoid_of_sum(), {from_input[i], gates[i]});
    c = loop.map(next_cell, {gates[0], gates[1], gates[2], c});
    h = loop.map(shown, {gates[3], c});
    for (std::size_t i = 0; i < 5; ++i) loop.keep(kept[i], step, i < 4 ? gates[i] : c);
    if (projection) h = loop.product(h, *projection);
    loop.keep(output, step, h);
  }
  kept.insert(kept.begin(), {output, c});
  return kept;
}

// From the projected input, h, weight_hh and perhaps bias_hh to the output, and what the gradient reads: the three
// gates of each step, and the state's share of the last.
Values lower_gru(const Operation& /*self*/, Builder& builder, const Call& call) {
  static const Formula candidate("a, r, b", "tanh(a + r * b)");
  static const Formula next_state("z, n, h", "n + z * (h - n)");
  const Unroller loop(builder, call);
  Value h = call.inputs[1];
  const Value weight = loop.transposed(call.inputs[2]);
  const auto bias = call.inputs.size() > 3 ? std::optional(call.inputs[3]) : std::nullopt;
  Values kept;
  while (kept.size() < 5) kept.push_back(loop.sequence(h.shape));
  for (std::int64_t step = 0; step < loop.steps(); ++step) {
    const Values from_input = Unroller::gates(loop.part(call.inputs[0], step), 3);
    const Values from_state = Unroller::gates(loop.product(h, weight, bias), 3);
    const Value r = loop.map(sigmoid_of_sum(), {from_input[0], from_state[0]});
    const Value z = loop.map(sigmoid_of_sum(), {from_input[1], from_state[1]});
    const Value n = loop.map(candidate, {from_input[2], r, from_state[2]});
    h = loop.map(next_state, {z, n, h});
    const std::array values{h, r, z, n, from_state[2]};
    for (std::size_t i = 0; i < 5; ++i) loop.keep(kept[i], step, values[i]);
  }
  return kept;
}

// A backward step has one point for each element of each gate, [batch, gates, size], since the next product needs their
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

// From the gradients of the output and the last c, the four gates, each step's c, the first c, weight_hh and perhaps
// weight_hr to the gradients of the gates' sums, the first h, the first c, and with a projection each step's h.
Values lower_lstm_gradient(const Operation& /*self*/, Builder& builder, const Call& call) {
  static const Formula squashed(kernel::Prim::Tanh);
  static const Formula of_cell("later, dh, o, t", "later + dh * o * (1 - t * t)");
  static const Formula of_gate("k, dc, dh, i, f, g, o, t, before",
                               "s = where(k == 0, i, where(k == 1, f, o)); where(k == 3, dh, dc) * where(k == 2, "
                               "i * (1 - g * g), s * (1 - s) * where(k == 0, g, where(k == 1, before, t)))");
  static const Formula forgotten(kernel::Prim::Multiply);
  const Unroller loop(builder, call);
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
      dh = points(loop.product(projected, *projection));
    } else {
      dh = loop.map(sum_of_two(), {points(later_h), saved(0)});
    }
    const Value t = loop.map(squashed, {saved(6)});
    const Value dc = loop.map(of_cell, {later_c, dh, saved(5), t});
    const Value before = points(step == 0 ? first_c : loop.part(call.inputs[6], step - 1));
    const Value gates = loop.map(of_gate, {points.gate(), dc, dh, saved(2), saved(3), saved(4), saved(5), t, before});
    loop.keep(sums, step, gates);
    later_c = loop.map(forgotten, {dc, saved(3)});
    later_h = loop.product(builder.reshape(gates, points.joined()), weight);
  }
  return {sums, later_h, at(later_c, 1, 0), states};
}

// From the output's gradient, the output, the four values kept, the first h and weight_hh to the gradients of the
// input's share of the gates, the first h and the state's share.
Values lower_gru_gradient(const Operation& /*self*/, Builder& builder, const Call& call) {
  static const Formula total("a, b, c", "a + b + c");
  static const Formula of_input(
      "k, dh, r, z, n, b, before",
      "dh * (1 - z) * where(k == 1, (before - n) * z, (1 - n * n) * where(k == 0, b * r * (1 - r), 1))");
  static const Formula of_state("k, d, r", "where(k == 2, d * r, d)");
  static const Formula carried(kernel::Prim::Multiply);
  const Unroller loop(builder, call);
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
    through_gates = loop.product(builder.reshape(state_share, points.joined()), weight);
  }
  return {input_shares, loop.map(sum_of_two(), {through_gates, at(direct, 1, 0)}), state_shares};
}

constexpr Operation lstm_op{{"lstm"}, lower_lstm};
constexpr Operation gru_op{{"gru"}, lower_gru};
constexpr Operation lstm_gradient{{"lstm gradient"}, lower_lstm_gradient};
constexpr Operation gru_gradient{{"gru gradient"}, lower_gru_gradient};

// Undefined inputs, which come last, are left out. The first input is a sequence.
Tensors record(const Operation& op, const Tensors& inputs, const std::vector<Shape>& results, bool reversed) {
  const DType dtype = inputs[0].dtype();
  Record node(op, inputs[0].shape(), dtype);
  for (const Tensor& input : inputs) {
    if (input.defined()) node.input(input);
  }
  // Only CUDA multiplies narrow floats as they are; the CPU would widen the weights at every step.
  const DType factors = inputs[0].device().kind() == DeviceKind::Cuda ? dtype : widened(dtype);
  node.attributes({reversed ? 1 : 0, settings().tf32_matmul ? 1 : 0, static_cast<std::int64_t>(factors)});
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

// The output and the last c in one vector, from operations that have derivatives of their own.
Tensor composed(const Tensors& in, bool reversed) {
  Tensors steps = unstack(linear(in[X], in[WeightIh], in[BiasIh]));
  Tensor h = in[H];
  Tensor c = in[C];
  for (std::size_t i = 0; i < steps.size(); ++i) {
    Tensor& step = steps[reversed ? steps.size() - 1 - i : i];
    const Tensor from_state = linear(h, in[WeightHh], in[BiasHh]);
    if (c.defined()) {
      const Tensors gates = split(step + from_state, 4, 1);
      c = sigmoid(gates[1]) * c + sigmoid(gates[0]) * tanh(gates[2]);
      h = sigmoid(gates[3]) * tanh(c);
      if (in[WeightHr].defined()) h = linear(h, in[WeightHr]);
    } else {
      const Tensors a = split(step, 3, 1);
      const Tensors b = split(from_state, 3, 1);
      const Tensor n = tanh(a[2] + sigmoid(a[0] + b[0]) * b[2]);
      h = n + sigmoid(a[1] + b[1]) * (h - n);
    }
    step = h;
  }
  const Tensor output = flatten(stack(steps));
  return c.defined() ? concat({output, flatten(c)}) : output;
}

// One step of a trace; but other formats have no projection, so that is unrolled.
Tensors traced_forward(const Tensors& in, bool reversed) {
  if (!in[WeightHr].defined()) {
    return traced_tuple({in[C].defined() ? lstm_op.name : gru_op.name, in, {reversed ? 1 : 0}}, [&] {
      Tensors results = run_forward(in, reversed);
      results.resize(in[C].defined() ? 2 : 1);
      return results;
    });
  }
  const Shape output{in[X].size(0), in[H].size(0), in[H].size(1)};
  const Tensors parts = split_at(composed(in, reversed), {numel(output)});
  return {reshape(parts[0], output), reshape(parts[1], in[C].shape())};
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
    return autograd::gradient_through({seed, backward.input, backward.input_shape, in, found, backward.node, {}},
                                      {in.begin(), in.begin() + Output},
                                      [reversed](const Tensors& inputs) { return composed(inputs, reversed); });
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

}  // namespace

RecurrenceResult recur(const Recurrence& layer, bool reversed) {
  Tensors in{layer.input,     layer.h,       layer.c,       layer.weight_ih,
             layer.weight_hh, layer.bias_ih, layer.bias_hh, layer.weight_hr};
  DType dtype = bool_;
  for (Tensor& input : in) {
    input = autocast_narrow(input);
    if (input.defined()) dtype = result_type(dtype, input.dtype());
  }
  for (Tensor& input : in) {
    if (input.defined()) input = input.to(dtype);
  }
  const bool is_lstm = layer.c.defined();
  if (is_tracing()) {
    const Tensors results = traced_forward(in, reversed);
    return {results[0], is_lstm ? results[1] : Tensor()};
  }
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
    for (int part = 0; part < (is_lstm ? 2 : 1); ++part) {
      autograd::attach(shown[part], name, {autograd::tape_of(joint)}, {}, autograd::pass_through);
      autograd::tape_of(shown[part])->part = part;
    }
  }
  return {shown[0], shown[1]};
}

}  // namespace frit::ops
