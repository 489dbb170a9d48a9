#pragma once

#include <optional>

#include "frit/dtype.hpp"

namespace frit {

template <class Matches>
std::optional<DType> find_dtype(const Matches& matches) {
  for (int number = 0; number <= static_cast<int>(complex128); ++number) {
    if (matches(static_cast<DType>(number))) return static_cast<DType>(number);
  }
  return std::nullopt;
}

// The dtype that arithmetic on `dtype` is done in.
constexpr DType widened(DType dtype) {
  if (is_floating(dtype)) return dtype == float64 ? float64 : float32;
  if (dtype == uint32) return int64;
  return dtype == int64 || dtype == uint64 || is_complex(dtype) ? dtype : int32;
}

// Orders the kinds: bool, integer, floating, complex.
constexpr int kind_rank(DType dtype) { return int{dtype > bool_} + int{dtype > uint64} + int{is_complex(dtype)}; }

// Whether it is real or complex floating-point, and so can have a gradient.
constexpr bool is_inexact(DType dtype) { return dtype > uint64; }

constexpr bool is_float8(DType dtype) { return is_floating(dtype) && item_size(dtype) == 1; }

// The dtype of a complex one's parts. Any other stays.
constexpr DType component(DType dtype) {
  if (!is_complex(dtype)) return dtype;
  return dtype == complex64 ? float32 : float64;
}

// The complex dtype that holds `dtype`.
constexpr DType complex_of(DType dtype) { return component(dtype) == float64 ? complex128 : complex64; }

// Integers and bool become float32.
constexpr DType inexact(DType dtype) { return is_inexact(dtype) ? dtype : float32; }

// The signed integer dtype that is as large as `dtype`.
DType integer_like(DType dtype);

// Calls `visit` with a zero of the C++ type that arithmetic on the real `dtype` is done in.
template <class Visit>
decltype(auto) with_wide_type(DType dtype, Visit visit) {
  switch (widened(dtype)) {
    case DType::I32: return visit(std::int32_t{});
    case DType::I64: return visit(std::int64_t{});
    case DType::U64: return visit(std::uint64_t{});
    case DType::F64: return visit(double{});
    default: return visit(float{});
  }
}

}  // namespace frit
