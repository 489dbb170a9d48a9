#pragma once

#include <array>
#include <cstdint>

#include "frit/dtype.hpp"

namespace frit::codegen {

// Where a thread's elements lie in a cooperative matrix of sums. Vulkan leaves that open, so it is found by a probe.
// Each bit of the thread's lane, and of the element's number, moves it down and across by a fixed amount.
struct MatrixLayout {
  struct Move {
    int down = 0, across = 0;
    friend bool operator==(const Move&, const Move&) = default;
  };

  bool is_known = false;
  std::array<Move, 7> lane_bits = {}, element_bits = {};
  bool is_left_alike = false;  // A left factor has the same layout, so sums become one without leaving their registers.
  friend bool operator==(const MatrixLayout&, const MatrixLayout&) = default;
};

// A device's cooperative matrices: a subgroup multiplies m x k by k x n 16-bit floats, and sums in float32.
struct Matrices {
  int m = 0, n = 0, k = 0;
  bool has_float16 = false, has_bfloat16 = false;
  MatrixLayout layout = {};

  [[nodiscard]] bool takes(DType dtype) const {
    return (dtype == float16 && has_float16) || (dtype == bfloat16 && has_bfloat16);
  }
  friend bool operator==(const Matrices&, const Matrices&) = default;
};

}  // namespace frit::codegen
