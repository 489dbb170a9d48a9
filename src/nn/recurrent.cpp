#include "frit/nn/recurrent.hpp"

#include <cmath>

#include "frit/ops/recurrence.hpp"
#include "frit/random.hpp"
#include "ops/recording/axes.hpp"
#include "ops/recording/record.hpp"

namespace frit {
namespace {

using detail::Recurrent;
using Kind = Recurrent::Kind;

// The sizes and keys that follow from a layer's arguments.
struct Layout : Recurrent {
  explicit Layout(const Recurrent& layer) : Recurrent(layer) {
    if (input_size < 1 || hidden_size < 1 || options.num_layers < 1) {
      fail<ValueError>(name(), ": input_size ", input_size, ", hidden_size ", hidden_size, " and num_layers ",
                       options.num_layers, " must all be positive");
    }
    check_shape(name(), {options.num_layers, hidden_size, input_size});
    if (std::isnan(options.dropout) || options.dropout < 0 || options.dropout > 1)
      fail<ValueError>(name(), ": dropout ", options.dropout, " is not between 0 and 1");
    if (options.proj_size != 0 && kind != Kind::LSTM) fail<ValueError>(name(), ": only an LSTM has a proj_size");
    if (options.proj_size < 0 || options.proj_size >= hidden_size)
      fail<ValueError>(name(), ": proj_size ", options.proj_size, " is not from 0 to below hidden_size ", hidden_size);
  }

  [[nodiscard]] std::string_view name() const {
    return std::array{"LSTM", "GRU", "LSTMCell", "GRUCell"}[static_cast<std::size_t>(kind)];
  }
  [[nodiscard]] bool is_lstm() const { return kind == Kind::LSTM || kind == Kind::LSTMCell; }
  [[nodiscard]] bool is_cell() const { return kind == Kind::LSTMCell || kind == Kind::GRUCell; }
  [[nodiscard]] std::int64_t directions() const { return options.bidirectional ? 2 : 1; }
  [[nodiscard]] std::int64_t passes() const { return options.num_layers * directions(); }
  [[nodiscard]] std::int64_t state_size() const { return options.proj_size > 0 ? options.proj_size : hidden_size; }

  [[nodiscard]] std::vector<std::pair<std::string, Shape>> weight_shapes() const {
    const std::int64_t gates = (is_lstm() ? 4 : 3) * hidden_size;
    std::vector<std::pair<std::string, Shape>> found;
    for (std::int64_t pass = 0; pass < passes(); ++pass) {
      const std::string suffix =
          is_cell() ? "" : text("_l", pass / directions(), pass % directions() == 1 ? "_reverse" : "");
      const auto add = [&](std::string_view key, const Shape& shape) { found.emplace_back(text(key, suffix), shape); };
      add("weight_ih", {gates, pass < directions() ? input_size : directions() * state_size()});
      add("weight_hh", {gates, state_size()});
      if (options.bias) add("bias_ih", {gates});
      if (options.bias) add("bias_hh", {gates});
      if (options.proj_size > 0) add("weight_hr", {options.proj_size, hidden_size});
    }
    return found;
  }

  void check(const Tensors& weights, const Tensor& input) const {
    ops::require_floating(name(), input);
    const std::int64_t least = is_cell() ? 1 : 2;
    if (input.ndim() < least || input.ndim() > least + 1 || input.size(-1) != input_size) {
      const std::string_view batched = options.batch_first ? "batch, length, " : "length, batch, ";
      fail<ShapeError>(name(), ": needs an input [", is_cell() ? "batch, " : batched, input_size,
                       "], with or without the batch, not shape ", input.shape());
    }
    const auto shapes = weight_shapes();
    for (std::size_t i = 0; i < shapes.size(); ++i) {
      if (i >= weights.size() || !weights[i].defined() || weights[i].shape() != shapes[i].second)
        fail<ShapeError>(name(), ": ", shapes[i].first, " must have shape ", shapes[i].second);
    }
  }
};

// The input of any of the layers as [length, batch, features], and the states as [passes, batch, size].
class Batch {
 public:
  Batch(const Layout& layout, const Tensor& input)
      : layout_(layout), is_batched_(input.ndim() == (layout.is_cell() ? 2 : 3)) {
    input_ = is_batched_ ? input : expand_dims(input, -2);
    input_ = layout.is_cell() ? expand_dims(input_, 0) : swapped(input_);
    if (input_.size(0) == 0) fail<ShapeError>(layout.name(), ": an input of shape ", input.shape(), " has no steps");
  }

  [[nodiscard]] const Tensor& input() const { return input_; }

  [[nodiscard]] Tensors first_states(std::string_view part, const Tensor& given, std::int64_t size) const {
    const Shape shape{layout_.passes(), input_.size(1), size};
    if (given.defined() && given.shape() != as_given(shape))
      fail<ShapeError>(layout_.name(), ": this input needs ", part, " of shape ", as_given(shape), ", not ",
                       given.shape());
    const Tensor states = given.defined() ? reshape(given, shape) : zeros(shape, ops::beside(input_, input_.dtype()));
    return shape[0] == 1 ? Tensors{squeeze(states, 0)} : unstack(states);
  }

  [[nodiscard]] Tensor last_states(const Tensors& states) const {
    const Tensor all = states.size() == 1 ? expand_dims(ops::compact(states[0]), 0) : stack(states);
    return reshape(all, as_given(all.shape()));
  }

  [[nodiscard]] Tensor output(const Tensor& sequence) const {
    return is_batched_ ? swapped(sequence) : squeeze(sequence, 1);
  }

 private:
  [[nodiscard]] Tensor swapped(const Tensor& sequence) const {
    return is_batched_ && layout_.options.batch_first ? transpose(sequence, 0, 1) : sequence;
  }
  [[nodiscard]] Shape as_given(const Shape& states) const {
    return reduced_shape(states, (layout_.is_cell() ? axis_bit(0) : 0) | (is_batched_ ? 0 : axis_bit(1)), false);
  }

  const Layout& layout_;
  bool is_batched_;
  Tensor input_;
};

}  // namespace

std::vector<std::string> Recurrent::parameter_names() const {
  std::vector<std::string> names;
  for (auto& [key, shape] : Layout(*this).weight_shapes()) names.push_back(std::move(key));
  return names;
}

NamedParameters Recurrent::new_parameters() const {
  NamedParameters variables;
  for (const auto& [key, shape] : Layout(*this).weight_shapes()) {
    const double bound = 1 / std::sqrt(static_cast<double>(hidden_size));
    variables.emplace_back(key, Parameter(uniform(shape, -bound, bound, {options.dtype, options.device})));
  }
  return variables;
}

nn::LSTMResult Recurrent::run(const Tensors& weights, const Tensor& input, const nn::LSTMState& state,
                              bool training) const {
  const Layout layout(*this);
  layout.check(weights, input);
  const Batch batch(layout, input);
  Tensors h = batch.first_states("h", state.h, layout.state_size());
  Tensors c = layout.is_lstm() ? batch.first_states("c", state.c, hidden_size) : Tensors(h.size());
  auto weight = weights.begin();
  const auto next_if = [&](bool is_there) { return is_there ? *weight++ : Tensor(); };
  Tensor sequence = batch.input();
  for (std::int64_t layer = 0; layer < options.num_layers; ++layer) {
    if (layer > 0) sequence = dropout(sequence, options.dropout, training);
    Tensors outputs;
    for (std::int64_t direction = 0; direction < layout.directions(); ++direction) {
      const std::int64_t pass = layer * layout.directions() + direction;
      const bool reversed = direction == 1;
      const auto [output, last_h, last_c] =
          detail::recur({sequence, h[pass], c[pass], next_if(true), next_if(true), next_if(options.bias),
                         next_if(options.bias), next_if(options.proj_size > 0)},
                        reversed);
      h[pass] = last_h;
      c[pass] = last_c;
      outputs.push_back(output);
    }
    sequence = outputs.size() == 1 ? outputs[0] : concat(outputs, -1);
  }
  return {layout.is_cell() ? Tensor() : batch.output(sequence),
          {batch.last_states(h), layout.is_lstm() ? batch.last_states(c) : Tensor()}};
}

namespace nn {

Parameter& RecurrentBase::parameter(std::string_view key) {
  std::string keys;
  for (auto& [name, variable] : variables_) {
    if (name == key) return variable;
    append_item(keys, name);
  }
  fail<ValueError>(Layout(layout_).name(), ": there is no parameter '", key, "' among ", keys);
}

void RecurrentBase::visit_members(MemberVisitor& visitor) {
  for (auto& [name, variable] : variables_) visitor.visit(name, variable);
}

LSTMResult RecurrentBase::run(const Tensor& input, const LSTMState& state) const {
  Tensors weights;
  for (const auto& [name, variable] : variables_) weights.push_back(variable);
  return layout_.run(weights, input, state, training());
}

}  // namespace nn
}  // namespace frit
