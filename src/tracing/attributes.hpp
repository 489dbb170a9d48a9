#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/shape.hpp"
#include "frit/ops/manipulation.hpp"
#include "kernel/primitive.hpp"

// The attributes of the operations that exporters know. The comments name each one's `TracedAs`. A `Number` is an
// integer when it is recorded; an exporter may read it as a function of the batch size.
namespace frit::tracing {

// Every element-wise operation.
struct FormulaAttributes {
  DType computes_in;
  AxisMask numbers;  // A bit for each operand that is a scalar.
};

// Concat and Take.
struct AlongAxis {
  std::int64_t axis;
};

// The reductions, Softmax and LogSoftmax.
struct OverAxes {
  AxisMask axes;
};

struct PermuteAttributes {
  Shape order;
};

enum class IndexKind : std::uint8_t { Position, Slice, NewAxis };

// Index and Set have one for each axis of the input and each new axis. A slice's open ends are the extreme integers.
template <class Number>
struct IndexItem {
  IndexKind kind;
  Number start, stop, step;
};

// The scalar is the value of a constant padding.
template <class Number>
struct PadAttributes {
  PadMode mode;
  std::vector<Number> before, after;
};

template <class Bounds>
struct GatherAttributes {
  std::int64_t axis;
  Bounds bounds;  // Which indices are valid.
};

struct ScatterAttributes {
  std::int64_t axis;
  std::optional<kernel::Prim> combine;  // Without one, the updates replace.
  bool wraps;                           // Negative indices count from the end.
};

// Cumsum.
struct ScanAttributes {
  kernel::Prim combine;
  std::int64_t axis;
};

struct TopKAttributes {
  std::int64_t axis;
  bool largest;
};

// How a window moves along one axis.
struct Slide {
  std::int64_t size = 1, stride = 1, dilation = 1, before = 0, after = 0;

  [[nodiscard]] std::int64_t span() const { return (size - 1) * dilation + 1; }
  [[nodiscard]] std::int64_t places(std::int64_t length) const {
    return (length + before + after - span()) / stride + 1;
  }
};

// One for each of the last axes of a tensor.
using Slides = std::vector<Slide>;

// Conv and ConvTranspose.
struct ConvAttributes {
  Slides slides;
  std::int64_t groups;
  Shape output_padding = {};
};

// MaxPool, AveragePool and SumPool.
struct PoolAttributes {
  Slides slides;
  bool counts_padding = false;
};

struct ResizeAttributes {
  bool is_linear;  // Otherwise each element is repeated.
  bool align_corners;
};

// Norm and GroupNorm. The scalar is epsilon.
struct NormAttributes {
  AxisMask axes;
  bool centres;
  bool has_weight;
};

// Lstm and Gru.
struct RecurrenceAttributes {
  bool reversed;
};

}  // namespace frit::tracing
