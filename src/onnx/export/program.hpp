#pragma once

#include <optional>
#include <vector>

#include "frit/onnx/export.hpp"
#include "tracing/trace.hpp"

// A model's trace, with each integer as a function of the batch size.
namespace frit::onnx::exporting {

// `slope * batch + constant`.
struct Size {
  Size(std::int64_t fixed = 0, std::int64_t per_sample = 0) : constant(fixed), slope(per_sample) {}

  [[nodiscard]] bool is_fixed() const { return slope == 0; }
  friend bool operator==(const Size&, const Size&) = default;

  std::int64_t constant, slope;
};
using Sizes = std::vector<Size>;

struct Program {
  struct Numbers {
    Sizes attributes;
    std::vector<std::optional<Size>> scalars;  // Only those that follow the batch size.
  };

  tracing::Trace trace;
  std::vector<Sizes> shapes;     // For each value.
  std::vector<Numbers> numbers;  // For each step.
};

// Traces `forward` at two batch sizes, and raises unless that predicts its traces at a large size and at the examples'.
Program trace_program(const Forward& forward, const Tensors& examples, const ExportOptions& options);

}  // namespace frit::onnx::exporting
