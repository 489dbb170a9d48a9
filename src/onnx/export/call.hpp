#pragma once

#include <algorithm>
#include <span>

#include "core/attributes.hpp"
#include "onnx/export/graph.hpp"
#include "tracing/attributes.hpp"

namespace frit::onnx::exporting {

// A step of a program, as the rule that writes it sees it.
class ExportContext {
 public:
  ExportContext(Graph& target, const Program& program, std::size_t index, std::span<const Wire> wires)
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

  [[nodiscard]] bool has_fixed_attributes() const { return std::ranges::all_of(numbers_.attributes, &Size::is_fixed); }
  // These throw `Unsupported` if a number follows the batch size, and its type is not `Size`.
  [[nodiscard]] std::int64_t fixed(Size size) const;
  template <class T>
  [[nodiscard]] T attributes() const {
    T value{};
    auto next = numbers_.attributes.begin();
    decode_attributes(value, next, [this](Size size) { return fixed(size); });
    return value;
  }
  [[nodiscard]] double real(std::size_t i) const;

  [[nodiscard]] bool has_fixed_scalars() const;
  [[nodiscard]] Wire scalar(std::size_t i, DType as) const;
  // Of input 0.
  [[nodiscard]] Integers axes_in(AxisMask mask) const;

  Graph& graph;
  const tracing::TraceStep& step;

 private:
  const Program& program_;
  const Program::Numbers& numbers_;
  std::span<const Wire> wires_;
};

// Returns the leading results of a step, in any dtype.
using Rule = Wires (*)(const ExportContext& call);
using Rules = std::map<TracedAs, Rule>;

const Rules& array_rules();
const Rules& layer_rules();
Wires write_formula(const ExportContext& call);

}  // namespace frit::onnx::exporting
