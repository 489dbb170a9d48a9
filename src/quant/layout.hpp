#pragma once

#include "frit/quant.hpp"
#include "kernel/heavy.hpp"

namespace frit::quant {

inline constexpr std::int64_t tile = kernel::QuantizedMatmul::tile;

// The sizes of a matrix once it is filled up to whole tiles and groups. Raises for a scheme that does not exist.
kernel::QuantizedMatmul sizes_of(const Shape& shape, const Scheme& scheme);

inline DType dtype_of_scales(const Scheme& scheme) {
  return scheme.format == Format::Frit ? bfloat16 : scheme.format == Format::Symmetric ? float16 : int32;
}

// The rows from `first`, a multiple of a tile, up to `end`.
QuantizedMatrix rows_of(const QuantizedMatrix& weight, std::int64_t first, std::int64_t end);

// A slice of this many rows may be held as floats.
std::int64_t rows_at_a_time(const Shape& shape);

}  // namespace frit::quant
