#pragma once

#include "core/text.hpp"
#include "onnx/importer/operator.hpp"
#include "onnx/importer/program.hpp"

namespace frit::onnx::importer {

// One run of a program. While it lives, its device is the thread's default.
class Frame {
 public:
  Frame(Values& slots, Device where, bool is_training);
  Frame(const Frame&) = delete;
  Frame& operator=(const Frame&) = delete;
  ~Frame();

  Values run(const Graph& graph, Values inputs);
  void run(const Instruction& step);

  Values& values;
  const Device device;
  const bool training;
  std::vector<std::pair<Slot, Parameter>> buffers;  // While training, for batch norm to update.

 private:
  Device before_ = default_device();
};

// What an operator sees of its step.
class NodeContext {
 public:
  NodeContext(const Instruction& step, Frame& frame) : step_(step), frame_(frame) {}

  [[nodiscard]] int opset() const { return step_.opset; }
  [[nodiscard]] const Frame& frame() const { return frame_; }
  [[nodiscard]] const Instruction& step() const { return step_; }

  // For a look at a step within this one.
  [[nodiscard]] NodeContext inner(const Instruction& step) const { return {step, frame_}; }

  [[nodiscard]] std::size_t count() const { return step_.inputs.size(); }
  [[nodiscard]] bool has(std::size_t input) const { return step_.input(input) != no_slot; }
  [[nodiscard]] const Value& value(std::size_t input) const;
  [[nodiscard]] const Shape& shape(std::size_t input) const { return value(input).shape(); }
  [[nodiscard]] std::int64_t rank(std::size_t input) const { return std::ssize(shape(input)); }
  Tensor operator[](std::size_t input) const { return value(input).on(frame_.device); }
  // Undefined if it is left out.
  [[nodiscard]] Tensor optional(std::size_t input) const { return has(input) ? (*this)[input] : Tensor(); }
  // The input, which must have between `least` and `most` axes.
  [[nodiscard]] Tensor ranked(std::size_t input, std::int64_t least, std::int64_t most) const;
  [[nodiscard]] Tensor ranked(std::size_t input, std::int64_t rank) const { return ranked(input, rank, rank); }
  // Whether to work on known arrays, which all inputs then are.
  [[nodiscard]] bool on_host() const;

  // An input's values on the host. These wait for the device unless the values are known.
  [[nodiscard]] Shape read_integers(std::size_t input) const;
  [[nodiscard]] std::vector<double> read_reals(std::size_t input) const;
  [[nodiscard]] Scalar read_number(std::size_t input) const;
  [[nodiscard]] std::int64_t read_integer(std::size_t input) const;
  // For a list that older opsets give as an attribute. Empty if there is neither.
  [[nodiscard]] Shape read_integers(std::size_t input, Key attribute) const;

  [[nodiscard]] bool has_attribute(Key key) const { return step_.find(key) != nullptr; }
  [[nodiscard]] std::int64_t integer(Key key, std::int64_t usual = 0) const;
  [[nodiscard]] bool flag(Key key, bool usual = false) const { return integer(key, usual ? 1 : 0) != 0; }
  [[nodiscard]] double real(Key key, double usual = 0) const;
  [[nodiscard]] std::string_view word(Key key, std::string_view usual = {}) const;
  [[nodiscard]] Shape integers(Key key) const;
  [[nodiscard]] const ElementType& element(Key key, const ElementType& usual) const;
  // Null if there is none.
  [[nodiscard]] const Attribute* attribute(Key key, Attribute::Kind kind) const;
  [[nodiscard]] const Graph& body(Key key) const;
  [[nodiscard]] Values run(const Graph& graph, Values inputs) const { return frame_.run(graph, std::move(inputs)); }

  [[nodiscard]] std::size_t output_count() const { return step_.outputs.size(); }
  [[nodiscard]] bool wants(std::size_t output) const {
    return output < output_count() && step_.outputs[output] != no_slot;
  }
  void set(std::size_t output, Value value);
  // Sets all outputs, and returns the first.
  Value set_all(Values values);

 private:
  const Instruction& step_;
  Frame& frame_;
};

}  // namespace frit::onnx::importer
