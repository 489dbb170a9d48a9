#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "frit/tensor.hpp"

namespace frit::onnx::importer {

// A float of fewer than 16 bits.
struct SmallFloat {
  enum class NaN : std::uint8_t { None, AllOnes, NegativeZero, Ieee };

  int mantissa_bits = 0;
  int bias = 0;
  double max = 0;
  NaN nan = NaN::None;
};

// One of ONNX's element types. Those that frit lacks are "widened": their values are held in a larger dtype.
struct ElementType {
  int code;
  const char* name;
  DType dtype;
  int bits;
  bool widened = false;
  SmallFloat format = {};

  [[nodiscard]] bool is_small_float() const { return format.max > 0; }
  // float8e8m0, whose values are the powers of two.
  [[nodiscard]] bool is_exponent() const { return is_small_float() && format.mantissa_bits == 0; }
};

// Null for strings and unknown numbers.
const ElementType* find_element(std::int64_t code);
const ElementType& element_of(DType dtype);
std::string element_name(std::int64_t code);

// The CPU tensor for elements as a file packs them. `bytes` has the right length.
Tensor unpack_elements(std::span<const std::byte> bytes, const Shape& shape, const ElementType& type);

}  // namespace frit::onnx::importer
