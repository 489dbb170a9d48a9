#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "frit/export.hpp"

namespace frit {

/// The type of a tensor's elements.
enum class DType : std::uint8_t { Bool, U8, I32, I64, F16, BF16, F32, F64 };

inline constexpr DType bool_ = DType::Bool;
inline constexpr DType uint8 = DType::U8;
inline constexpr DType int32 = DType::I32;
inline constexpr DType int64 = DType::I64;
inline constexpr DType float16 = DType::F16;
inline constexpr DType bfloat16 = DType::BF16;
inline constexpr DType float32 = DType::F32;
inline constexpr DType float64 = DType::F64;

/// The dtype's name, such as "float32".
FRIT_API std::string_view to_string(DType dtype);

/// The bytes that one element takes.
FRIT_API std::size_t item_size(DType dtype);

/// The dtype of an operation between tensors of dtypes `a` and `b`.
FRIT_API DType result_type(DType a, DType b);

/// Whether `dtype` is a floating-point type.
constexpr bool is_floating(DType dtype) {
  return dtype == float16 || dtype == bfloat16 || dtype == float32 || dtype == float64;
}

/// A C++ type that has a dtype.
template <class T>
concept Element =
    std::is_same_v<T, bool> || std::is_same_v<T, std::uint8_t> || std::is_same_v<T, float> ||
    std::is_same_v<T, double> || (std::is_integral_v<T> && std::is_signed_v<T> && (sizeof(T) == 4 || sizeof(T) == 8));

/// The dtype that stores `T`.
template <Element T>
constexpr DType dtype_of() {
  if constexpr (std::is_floating_point_v<T>) {
    return sizeof(T) == 4 ? float32 : float64;
  } else if constexpr (sizeof(T) == 1) {
    return std::is_same_v<T, bool> ? bool_ : uint8;
  } else {
    return sizeof(T) == 4 ? int32 : int64;
  }
}

}  // namespace frit
