#pragma once

#include "frit/dtype.hpp"

namespace frit {

// The dtype that arithmetic on `dtype` is done in.
constexpr DType widened(DType dtype) {
  if (dtype == float16 || dtype == bfloat16) return float32;
  return dtype == bool_ || dtype == uint8 ? int32 : dtype;
}

// Orders the kinds: bool, integer, floating.
constexpr int kind_rank(DType dtype) {
  if (is_floating(dtype)) return 2;
  return dtype == bool_ ? 0 : 1;
}

// Calls `visit` with a zero of the C++ type that arithmetic on `dtype` is done in.
template <class Visit>
decltype(auto) with_wide_type(DType dtype, Visit visit) {
  switch (widened(dtype)) {
    case DType::I32: return visit(std::int32_t{});
    case DType::I64: return visit(std::int64_t{});
    case DType::F64: return visit(double{});
    default: return visit(float{});
  }
}

}  // namespace frit
