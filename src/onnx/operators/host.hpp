#pragma once

#include "onnx/importer/call.hpp"

// Arithmetic on known arrays. A function that cannot do its work exactly, or whose result would be large, returns an
// undefined value, and the operator then records tensors.
namespace frit::onnx::importer::host {

enum class Binary : std::uint8_t {
  Add,
  Subtract,
  Multiply,
  Divide,
  Remainder,
  Power,
  Max,
  Min,
  Equal,
  Less,
  LessEqual,
  Greater,
  GreaterEqual,
  And,
  Or,
};
enum class Unary : std::uint8_t { Negative, Abs, Floor, Ceil, Sqrt, Reciprocal, Not };

Value apply(Binary op, const Known& a, const Known& b);
Value apply(Unary op, const Known& x);
Value choose(const Known& condition, const Known& a, const Known& b);
Value cast(const Known& x, DType dtype);

Shape strides_of(const Shape& shape);
// The elements at `offset` plus each position times `strides`.
Value strided(const Known& x, const Shape& shape, const Shape& strides, std::int64_t offset = 0);
// `shape` must be one that `x` broadcasts to.
Value expanded(const Known& x, const Shape& shape);
Value integers(const Shape& values);

}  // namespace frit::onnx::importer::host
