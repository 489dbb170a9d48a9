#include "onnx/importer/elements.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/shape.hpp"
#include "core/text.hpp"
#include "frit/ops/creation.hpp"

namespace frit::onnx::importer {
namespace {

using NaN = SmallFloat::NaN;

constexpr std::array<ElementType, 27> elements{{
    {1, "float32", float32, 32},
    {2, "uint8", uint8, 8},
    {3, "int8", int8, 8},
    {4, "uint16", uint16, 16},
    {5, "int16", int16, 16},
    {6, "int32", int32, 32},
    {7, "int64", int64, 64},
    {9, "bool", bool_, 8},
    {10, "float16", float16, 16},
    {11, "float64", float64, 64},
    {12, "uint32", uint32, 32},
    {13, "uint64", uint64, 64},
    {14, "complex64", complex64, 64},
    {15, "complex128", complex128, 128},
    {16, "bfloat16", bfloat16, 16},
    {17, "float8_e4m3fn", float8_e4m3fn, 8, false, {3, 7, 448, NaN::AllOnes}},
    {18, "float8_e4m3fnuz", float32, 8, true, {3, 8, 240, NaN::NegativeZero}},
    {19, "float8_e5m2", float8_e5m2, 8, false, {2, 15, 57344, NaN::Ieee}},
    {20, "float8_e5m2fnuz", float32, 8, true, {2, 16, 57344, NaN::NegativeZero}},
    {21, "uint4", uint8, 4, true},
    {22, "int4", int8, 4, true},
    {23, "float4_e2m1", float32, 4, true, {1, 1, 6}},
    {24, "float8_e8m0", float32, 8, true, {0, 127, 0x1p127, NaN::AllOnes}},
    {25, "uint2", uint8, 2, true},
    {26, "int2", int8, 2, true},
    {27, "float6_e2m3", float32, 6, true, {3, 1, 7.5}},
    {28, "float6_e3m2", float32, 6, true, {2, 3, 28}},
}};

// Codes follow each other from the lowest bit of each byte on.
int code_at(std::span<const std::byte> bytes, std::size_t index, int bits) {
  const std::size_t start = index * bits;
  int window = static_cast<int>(bytes[start / 8]);
  if (start / 8 + 1 < bytes.size()) window |= static_cast<int>(bytes[start / 8 + 1]) << 8;
  return (window >> (start % 8)) & ((1 << bits) - 1);
}

float decode(int code, const ElementType& type) {
  const SmallFloat& format = type.format;
  if (type.is_exponent()) return code == 255 ? NAN : std::ldexp(1.0F, code - format.bias);
  const int sign = 1 << (type.bits - 1);
  if (format.nan == NaN::NegativeZero && code == sign) return NAN;
  const int one = 1 << format.mantissa_bits;
  const int exponent = (code % sign) / one;
  const float size = std::ldexp(static_cast<float>(code % one + (exponent > 0 ? one : 0)),
                                std::max(exponent, 1) - format.bias - format.mantissa_bits);
  return code >= sign ? -size : size;
}

}  // namespace

const ElementType* find_element(std::int64_t code) {
  const auto* const found = std::ranges::find(elements, code, &ElementType::code);
  return found == elements.end() ? nullptr : found;
}

const ElementType& element_of(DType dtype) { return *std::ranges::find(elements, dtype, &ElementType::dtype); }

std::string element_name(std::int64_t code) {
  if (const ElementType* type = find_element(code)) return type->name;
  return code == 8 ? "string" : text("element type ", code);
}

Tensor unpack_elements(std::span<const std::byte> bytes, const Shape& shape, const ElementType& type) {
  const TensorOptions on_cpu{.device = Device()};
  if (!type.widened && type.dtype != bool_) return from_bytes(bytes, shape, type.dtype, on_cpu);
  const auto count = static_cast<std::size_t>(numel(shape));
  if (type.is_small_float()) {
    std::vector<float> values(count);
    for (std::size_t i = 0; i < count; ++i) values[i] = decode(code_at(bytes, i, type.bits), type);
    return asarray(values, shape, on_cpu);
  }
  const int sign = type.dtype == int8 ? 1 << (type.bits - 1) : 0;
  std::vector<std::byte> values(count);
  for (std::size_t i = 0; i < count; ++i) {
    const int code = code_at(bytes, i, type.bits);
    values[i] = static_cast<std::byte>(type.dtype == bool_ ? int{code != 0} : (code ^ sign) - sign);
  }
  return from_bytes(values, shape, type.dtype, on_cpu);
}

}  // namespace frit::onnx::importer
