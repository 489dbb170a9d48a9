#pragma once

#include <optional>
#include <string>
#include <vector>

#include "frit/nn/module.hpp"

// Recurrent layers, with PyTorch's arguments, initialisation and state-dict keys.
namespace frit::nn {

struct RecurrentOptions {
  std::int64_t num_layers = 1;
  bool bias = true;
  bool batch_first = false;  ///< Sequences are [batch, length, features], not [length, batch, features].
  double dropout = 0;        ///< Between the layers, while training.
  bool bidirectional = false;
  std::int64_t proj_size = 0;  ///< Only for an LSTM: if it is not 0, h is projected to this size.
  std::optional<DType> dtype = {};
  std::optional<Device> device = {};
};

struct RecurrentCellOptions {
  bool bias = true;
  std::optional<DType> dtype = {};
  std::optional<Device> device = {};
};

/// An undefined part stands for zeros.
struct LSTMState {
  Tensor h = {};
  Tensor c = {};
};

struct LSTMResult {
  Tensor output;  ///< The last layer's h at each step, with the directions side by side.
  LSTMState state;
};

struct GRUResult {
  Tensor output;  ///< The last layer's h at each step, with the directions side by side.
  Tensor h;
};

}  // namespace frit::nn

namespace frit::detail {

// What the recurrent layers do, apart from keeping their parameters.
struct FRIT_API Recurrent {
  enum class Kind : std::uint8_t { LSTM, GRU, LSTMCell, GRUCell };

  Kind kind;
  std::int64_t input_size;
  std::int64_t hidden_size;
  nn::RecurrentOptions options;

  [[nodiscard]] std::vector<std::string> parameter_names() const;
  [[nodiscard]] NamedParameters new_parameters() const;
  // `weights` are in the order of `new_parameters`. A cell has no output but its state.
  [[nodiscard]] nn::LSTMResult run(const Tensors& weights, const Tensor& input, const nn::LSTMState& state,
                                   bool training) const;
};

}  // namespace frit::detail

namespace frit::nn {

/// The base of the four recurrent layers.
class FRIT_API RecurrentBase : public Module {
 public:
  [[nodiscard]] std::int64_t input_size() const { return layout_.input_size; }
  [[nodiscard]] std::int64_t hidden_size() const { return layout_.hidden_size; }
  /// A parameter by its key, such as "weight_hh_l0" or, of a cell, "bias_ih". Assigning to it ties it.
  Parameter& parameter(std::string_view key);

  void visit_members(MemberVisitor& visitor) override;

 protected:
  using Kind = detail::Recurrent::Kind;

  explicit RecurrentBase(const detail::Recurrent& layout) : layout_(layout), variables_(layout.new_parameters()) {}
  [[nodiscard]] LSTMResult run(const Tensor& input, const LSTMState& state) const;

 private:
  friend struct detail::Binding<RecurrentBase>;

  detail::Recurrent layout_;
  NamedParameters variables_;
};

/// Long short-term memory over a sequence, which may lack the batch axis.
struct LSTM : RecurrentBase {
  LSTM(std::int64_t input_size, std::int64_t hidden_size, const RecurrentOptions& options = {})
      : RecurrentBase({Kind::LSTM, input_size, hidden_size, options}) {}
  FRIT_CALLABLE

  /// A state's parts are [layers * directions, batch, size].
  [[nodiscard]] LSTMResult forward(const Tensor& x, const LSTMState& state = {}) const { return run(x, state); }
};

/// Gated recurrent units over a sequence, which may lack the batch axis.
struct GRU : RecurrentBase {
  GRU(std::int64_t input_size, std::int64_t hidden_size, const RecurrentOptions& options = {})
      : RecurrentBase({Kind::GRU, input_size, hidden_size, options}) {}
  FRIT_CALLABLE

  /// `h` is [layers * directions, batch, hidden size]; by default zeros.
  [[nodiscard]] GRUResult forward(const Tensor& x, const Tensor& h = {}) const {
    const LSTMResult result = run(x, {h});
    return {result.output, result.state.h};
  }
};

/// One step of an LSTM, on [batch, features] or [features].
struct LSTMCell : RecurrentBase {
  LSTMCell(std::int64_t input_size, std::int64_t hidden_size, const RecurrentCellOptions& options = {})
      : RecurrentBase({Kind::LSTMCell,
                       input_size,
                       hidden_size,
                       {.bias = options.bias, .dtype = options.dtype, .device = options.device}}) {}
  FRIT_CALLABLE

  [[nodiscard]] LSTMState forward(const Tensor& x, const LSTMState& state = {}) const { return run(x, state).state; }
};

/// One step of a GRU, on [batch, features] or [features].
struct GRUCell : RecurrentBase {
  GRUCell(std::int64_t input_size, std::int64_t hidden_size, const RecurrentCellOptions& options = {})
      : RecurrentBase({Kind::GRUCell,
                       input_size,
                       hidden_size,
                       {.bias = options.bias, .dtype = options.dtype, .device = options.device}}) {}
  FRIT_CALLABLE

  [[nodiscard]] Tensor forward(const Tensor& x, const Tensor& h = {}) const { return run(x, {h}).state.h; }
};

}  // namespace frit::nn
