#pragma once

#include <cstdint>
#include <optional>

#include "frit/dtype.hpp"

namespace frit {

/// The dtype that this thread's operations are cast to, if any.
FRIT_API std::optional<DType> autocast_dtype();

/// Sets `autocast_dtype()` for this thread: bfloat16, float16 or nothing.
FRIT_API void set_autocast_dtype(std::optional<DType> dtype);

/// Whether autocast runs the three matmuls of `linear` in 8-bit floats, and what one scale then covers. Layers whose
/// numbers of rows, inputs or outputs are not multiples of 16 stay in 16 bits.
enum class Float8 : std::uint8_t { Off, PerTensor, PerRow };

/// This thread's setting. It counts only while there is an `autocast_dtype()`.
FRIT_API Float8 autocast_float8();

/// Sets `autocast_float8()` for this thread.
FRIT_API void set_autocast_float8(Float8 float8);

/// While it lives, this thread's matmuls, convolutions and attention run in a 16-bit dtype, and its norms, losses,
/// sums, powers and logarithms in float32, as PyTorch has it on CUDA. `std::nullopt` turns that off.
class Autocast {
 public:
  explicit Autocast(std::optional<DType> dtype, Float8 float8 = Float8::Off) {
    set_autocast_dtype(dtype);
    set_autocast_float8(float8);
  }
  Autocast(const Autocast&) = delete;
  Autocast& operator=(const Autocast&) = delete;
  ~Autocast() {
    set_autocast_dtype(before_);
    set_autocast_float8(float8_before_);
  }

 private:
  std::optional<DType> before_ = autocast_dtype();
  Float8 float8_before_ = autocast_float8();
};

/// `const auto guard = autocast(bfloat16);` mixes precisions for the rest of the scope.
[[nodiscard]] inline Autocast autocast(std::optional<DType> dtype, Float8 float8 = Float8::Off) {
  return Autocast(dtype, float8);
}

}  // namespace frit
