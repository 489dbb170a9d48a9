#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "frit/export.hpp"

namespace frit {

/// The type of a tensor's elements.
enum class DType : std::uint8_t {
  Bool,
  I8,
  I16,
  I32,
  I64,
  U8,
  U16,
  U32,
  U64,
  F8E4M3,
  F8E5M2,
  F16,
  BF16,
  F32,
  F64,
  C64,
  C128,
};

inline constexpr DType bool_ = DType::Bool;
inline constexpr DType int8 = DType::I8;
inline constexpr DType int16 = DType::I16;
inline constexpr DType int32 = DType::I32;
inline constexpr DType int64 = DType::I64;
inline constexpr DType uint8 = DType::U8;
inline constexpr DType uint16 = DType::U16;
inline constexpr DType uint32 = DType::U32;
inline constexpr DType uint64 = DType::U64;
inline constexpr DType float8_e4m3fn = DType::F8E4M3;  ///< It has no infinity, and saturates at 448.
inline constexpr DType float8_e5m2 = DType::F8E5M2;
inline constexpr DType float16 = DType::F16;
inline constexpr DType bfloat16 = DType::BF16;
inline constexpr DType float32 = DType::F32;
inline constexpr DType float64 = DType::F64;
inline constexpr DType complex64 = DType::C64;
inline constexpr DType complex128 = DType::C128;

/// The dtype's name, such as "float32".
FRIT_API std::string_view to_string(DType dtype);

/// The bytes that one element takes.
FRIT_API std::size_t item_size(DType dtype);

/// The dtype of an operation between tensors of dtypes `a` and `b`. There is none for uint64 and a signed integer.
FRIT_API DType result_type(DType a, DType b);

/// Whether `from` promotes to `to` within its own kind. Real and complex floats count as one kind.
FRIT_API bool can_cast(DType from, DType to);

/// Whether `dtype` is a signed or unsigned integer type.
constexpr bool is_integer(DType dtype) { return dtype >= int8 && dtype <= uint64; }
/// Whether `dtype` is an unsigned integer type.
constexpr bool is_unsigned(DType dtype) { return dtype >= uint8 && dtype <= uint64; }
/// Whether `dtype` is a real floating-point type.
constexpr bool is_floating(DType dtype) { return dtype >= float8_e4m3fn && dtype <= float64; }
/// Whether `dtype` is a complex type.
constexpr bool is_complex(DType dtype) { return dtype >= complex64; }

struct FloatInfo {
  DType dtype;
  int bits;
  double eps;  ///< The distance from 1 to the next larger number.
  double max;
  double min;
  double smallest_normal;
};

struct IntegerInfo {
  DType dtype;
  int bits;
  std::uint64_t max;
  std::int64_t min;
};

/// The limits of a floating-point dtype, or of the parts of a complex one.
FRIT_API FloatInfo finfo(DType dtype);

/// The limits of an integer dtype.
FRIT_API IntegerInfo iinfo(DType dtype);

/// `std::complex<float>` or `std::complex<double>`, recognised without their large header.
template <class T>
concept ComplexNumber = std::is_floating_point_v<typename T::value_type> && sizeof(T) <= 16 && requires(const T& z) {
  { z.imag() } -> std::same_as<typename T::value_type>;
};

/// A C++ type that has a dtype.
template <class T>
concept Element = (std::is_integral_v<T> && !std::is_same_v<T, char> && sizeof(T) <= 8) || std::is_same_v<T, float> ||
                  std::is_same_v<T, double> || ComplexNumber<T>;

/// The dtype that stores `T`.
template <Element T>
constexpr DType dtype_of() {
  if constexpr (ComplexNumber<T>) {
    return sizeof(T) == 8 ? complex64 : complex128;
  } else if constexpr (std::is_floating_point_v<T>) {
    return sizeof(T) == 4 ? float32 : float64;
  } else if constexpr (std::is_same_v<T, bool>) {
    return bool_;
  } else {
    constexpr int doublings = sizeof(T) == 8 ? 3 : sizeof(T) / 2;
    return static_cast<DType>(static_cast<int>(std::is_signed_v<T> ? int8 : uint8) + doublings);
  }
}

}  // namespace frit
