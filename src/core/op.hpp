#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace frit {

// How an operation takes complex numbers. Plans hold those as two real values, so back ends never see one.
enum class ComplexInputs : std::uint8_t {
  Refused,
  Componentwise,  // It is lowered once for the real parts, and once for the imaginary ones.
  Converts,       // It joins or picks the parts.
};

// PyTorch's lists for CUDA. Autocast touches neither float64 nor integers.
enum class AutocastClass : std::uint8_t {
  Unchanged,
  Narrow,  // It runs in 16 bits.
  Wide,    // It runs in float32.
};

// What an exporter takes an operation for. `tracing/attributes.hpp` has the attributes of each.
// clang-format off
enum class TracedAs : std::uint8_t {
  Unknown,  // An element-wise operation is then exported as its formula, and any other is refused by its name.
  RandomDraw, Dequantize,
  Copy, Reshape, Permute, Broadcast, Index, Set, Concat, Pad, Take, Gather, Scatter, Full, Arange,
  Sum, Prod, Mean, Max, Min, Any, All, ArgMax, ArgMin, Cumsum, TopK,
  Matmul, Linear, Conv, ConvTranspose, MaxPool, AveragePool, SumPool, Resize,
  Softmax, LogSoftmax, Norm, GroupNorm, BatchNorm, RunningNorm, Lstm, Gru,
  // Element-wise operations that other formats have an operator for.
  Relu, Relu6, LeakyRelu, Prelu, Elu, Selu, Gelu, GeluTanh, Silu, Swiglu, Glu, Sigmoid, HardSigmoid, HardSwish,
  HardTanh, Softplus, Softsign, Reciprocal, Tan, Asin, Acos, Atan, Sinh, Cosh, Asinh, Acosh, Atanh, IsNan,
};
// clang-format on

// The description of an operation. One that is composed of others needs no more. One that is a node of the graph
// lives for the whole program, so that its address identifies it.
struct Op {
  std::string_view name;  // Only for messages and profiles.
  ComplexInputs complex = ComplexInputs::Refused;
  AutocastClass autocast = AutocastClass::Unchanged;
  TracedAs traced_as = TracedAs::Unknown;
  // A value that depends on a bad index is invalid. The result depends on so many leading inputs in that sense.
  std::size_t inherits_faults = SIZE_MAX;
  // It is told whether any input is invalid: in its first scalar if an earlier plan is the cause.
  bool sees_faults = false;
};

}  // namespace frit
