#pragma once

#include <cstdint>
#include <type_traits>

#include "frit/dtype.hpp"

namespace frit {

/// A C++ type that converts to a `Scalar`.
template <class T>
concept Number = std::is_arithmetic_v<T> || ComplexNumber<T>;

/// A plain number. It is weak: beside a tensor of its own kind or a higher one, it takes that tensor's dtype.
class Scalar {
 public:
  constexpr Scalar() = default;

  template <Number T>
  constexpr Scalar(T value) {
    if constexpr (ComplexNumber<T>) {
      real_ = value.real();
      imaginary_ = value.imag();
      dtype_ = complex64;
    } else if constexpr (std::is_floating_point_v<T>) {
      real_ = static_cast<double>(value);
      dtype_ = float32;
    } else {
      integer_ = static_cast<std::int64_t>(value);  // NOLINT(bugprone-signed-char-misuse)
      if (std::is_same_v<T, bool>) dtype_ = bool_;
      if (std::is_unsigned_v<T> && integer_ < 0) dtype_ = uint64;
    }
  }

  /// The dtype that the number takes when no tensor decides: bool, int64 (uint64 from 2^63), float32 or complex64.
  [[nodiscard]] constexpr DType dtype() const { return dtype_; }

  /// The number, or its real part, converted to `T`. Integers wrap around.
  template <class T>
  [[nodiscard]] constexpr T as() const {
    if (dtype_ == uint64) return static_cast<T>(static_cast<std::uint64_t>(integer_));
    if (dtype_ < float32) return static_cast<T>(integer_);
    if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
      return real_ < 0x1p63 ? static_cast<T>(static_cast<std::int64_t>(real_))
                            : static_cast<T>(static_cast<std::uint64_t>(real_));
    } else {
      return static_cast<T>(real_);
    }
  }

  /// The imaginary part.
  [[nodiscard]] constexpr double imag() const { return imaginary_; }

 private:
  union {
    std::int64_t integer_ = 0;
    double real_;
  };
  double imaginary_ = 0;
  DType dtype_ = int64;
};

}  // namespace frit
