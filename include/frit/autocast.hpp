#pragma once

#include <optional>

#include "frit/dtype.hpp"

namespace frit {

/// The dtype that this thread's operations are cast to, if any.
FRIT_API std::optional<DType> autocast_dtype();

/// Sets `autocast_dtype()` for this thread: bfloat16, float16 or nothing.
FRIT_API void set_autocast_dtype(std::optional<DType> dtype);

/// While it lives, this thread's matmuls, convolutions and attention run in a 16-bit dtype, and its norms, losses,
/// sums, powers and logarithms in float32, as PyTorch has it on CUDA. `std::nullopt` turns that off.
class Autocast {
 public:
  explicit Autocast(std::optional<DType> dtype) { set_autocast_dtype(dtype); }
  Autocast(const Autocast&) = delete;
  Autocast& operator=(const Autocast&) = delete;
  ~Autocast() { set_autocast_dtype(before_); }

 private:
  std::optional<DType> before_ = autocast_dtype();
};

/// `const auto guard = autocast(bfloat16);` mixes precisions for the rest of the scope.
[[nodiscard]] inline Autocast autocast(std::optional<DType> dtype) { return Autocast(dtype); }

}  // namespace frit
