#pragma once

#include <cstdint>
#include <type_traits>

#include "frit/dtype.hpp"

namespace frit {

/// A plain number. It is weak: beside a tensor of its own kind or a higher one, it takes that tensor's dtype.
class Scalar {
 public:
  constexpr Scalar() = default;

  template <class T>
    requires std::is_arithmetic_v<T>
  constexpr Scalar(T value) {
    if constexpr (std::is_floating_point_v<T>) {
      real_ = static_cast<double>(value);
      dtype_ = float32;
    } else {
      integer_ = static_cast<std::int64_t>(value);
      dtype_ = std::is_same_v<T, bool> ? bool_ : int64;
    }
  }

  /// The dtype that the number takes when no tensor decides: bool, int64 or float32.
  [[nodiscard]] constexpr DType dtype() const { return dtype_; }

  /// The number converted to `T`.
  template <class T>
  [[nodiscard]] constexpr T as() const {
    return dtype_ == float32 ? static_cast<T>(real_) : static_cast<T>(integer_);
  }

 private:
  union {
    std::int64_t integer_ = 0;
    double real_;
  };
  DType dtype_ = int64;
};

}  // namespace frit
