#pragma once

#include <cstdint>

// The inputs of the steps that patterns become. The last of each list is not one.
namespace frit::onnx::importer {

struct InAttention {
  // The keys are `Keys`, or `SwappedKeys`, or with both shapes the reshaped transpose of the reshaped `Keys`.
  enum : std::uint8_t {
    Queries,
    QueryScale,
    Keys,
    SwappedKeys,
    KeyScale,
    StackedShape,
    SwappedShape,
    Factor,
    Divisor,
    Hidden,
    Shown,
    Fill,
    Mask,
    Values,
    Weights,
  };
};

struct InNorm {
  enum : std::uint8_t { Input, Epsilon, Weight, Bias, MeanAxes, SquareAxes, Centred };
};

struct InLogSoftmax {
  enum : std::uint8_t { Input, MaxAxes, SumAxes, Shifted };
};

struct InLinear {
  enum : std::uint8_t { Input, Weight, Bias, Count };
};

}  // namespace frit::onnx::importer
