#pragma once

#include <span>

#include "onnx/export/graph.hpp"

namespace frit::onnx::exporting {

// A step of a program, as the rule that writes it sees it.
class Call {
 public:
  Call(Graph& target, const Program& program, std::size_t index, std::span<const Wire> wires)
      : graph(target),
        step(program.trace.steps[index]),
        program_(program),
        numbers_(program.numbers[index]),
        wires_(wires) {}

  // Left out if the step has no such input.
  [[nodiscard]] Wire input(std::size_t i) const {
    return i < step.inputs.size() && step.inputs[i] != tracing::absent ? wires_[step.inputs[i]] : Wire();
  }
  [[nodiscard]] Wire input(std::size_t i, DType as) const { return graph.cast(input(i), as); }
  [[nodiscard]] const Sizes& input_shape(std::size_t i) const { return program_.shapes[step.inputs[i]]; }
  [[nodiscard]] std::int64_t input_rank(std::size_t i) const { return std::ssize(input_shape(i)); }

  // Of the first result.
  [[nodiscard]] const Sizes& shape() const { return program_.shapes[step.outputs[0]]; }
  [[nodiscard]] DType dtype() const { return program_.trace.values[step.outputs[0]].dtype(); }
  // What runtimes have arithmetic for: float16 stays, and other narrow dtypes widen.
  [[nodiscard]] DType working_dtype() const;

  [[nodiscard]] const Sizes& sizes() const { return numbers_.integers; }
  // These throw `Unsupported` if the number follows the batch size.
  [[nodiscard]] std::int64_t fixed(Size size) const;
  [[nodiscard]] std::int64_t integer(std::size_t i) const { return fixed(sizes()[i]); }
  [[nodiscard]] double real(std::size_t i) const;

  [[nodiscard]] bool has_fixed_scalars() const;
  [[nodiscard]] Wire scalar(std::size_t i, DType as) const;
  // The axes of the mask that is integer 0.
  [[nodiscard]] Integers axes() const;

  Graph& graph;
  const tracing::Step& step;

 private:
  const Program& program_;
  const Program::Numbers& numbers_;
  std::span<const Wire> wires_;
};

// Returns the leading results of a step, in any dtype.
using Rule = Wires (*)(const Call& call);
using Rules = std::map<std::string_view, Rule>;

const Rules& array_rules();
const Rules& layer_rules();
Wires write_formula(const Call& call);

}  // namespace frit::onnx::exporting
