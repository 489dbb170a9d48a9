#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace frit::onnx::importer {

inline constexpr int oldest_opset = 7;
inline constexpr int newest_opset = 29;

class NodeContext;
struct Value;

enum Trait : std::uint8_t {
  Folds = 1,          // On constants it is worked out at load. Its work is in proportion to its inputs and outputs.
  Host = 2 | Folds,   // It can also work on known arrays, without a tensor.
  Grows = 4 | Host,   // It makes an array from a size, so it does that only where the host needs the result.
  Moves = 8,          // Its result has the ONNX element type of its first input.
  Layer = 16,         // The inputs after the first are weights, however small.
  Measures = 32,      // Its result is always known.
  WideIntegers = 64,  // Its attributes may be any 64-bit integers, and not just those of 31 bits.
  Synthetic = 128,    // No file can name it.
};

inline constexpr std::uint8_t any_number = 255;

struct Operator {
  [[nodiscard]] bool has(Trait trait) const { return (traits & trait) == trait; }
  [[nodiscard]] bool reads_on_host(std::size_t input) const { return input < 8 && (host_inputs >> input & 1) != 0; }

  std::string_view name;       // With its domain, unless that is the default one.
  Value (*run)(NodeContext&);  // Returns the first output.
  std::uint8_t least_inputs = 1;
  std::uint8_t most_inputs = 1;
  // All that it understands; any other is refused. "axis to! mode=a|b" requires `to`, and lists the texts of `mode`.
  std::string_view attributes = {};
  int traits = 0;
  std::uint8_t host_inputs = 0;  // Bit i: the host needs the values of input i.
  int since = oldest_opset;
};

using Operators = std::span<const Operator>;

// Null if frit lacks it.
const Operator* find_operator(std::string_view name);

// One for each file in operators/.
Operators attention_operators();
Operators control_operators();
Operators conversion_operators();
Operators convolution_operators();
Operators creation_operators();
Operators detection_operators();
Operators elementwise_operators();
Operators fused_operators();
Operators indexing_operators();
Operators layout_operators();
Operators normalization_operators();
Operators pooling_operators();
Operators product_operators();
Operators recurrent_operators();
Operators reduction_operators();
Operators resize_operators();
Operators sampling_operators();
Operators sequence_operators();
Operators signal_operators();

}  // namespace frit::onnx::importer
