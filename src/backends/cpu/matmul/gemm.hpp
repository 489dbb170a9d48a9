#pragma once

#include "backends/cpu/fused/vector_ops.hpp"
#include "core/shape.hpp"

namespace frit::cpu {

// c = a b, in float32 or float64. `c` is dense.
struct GemmArgs {
  DType dtype;
  std::int64_t m, n, k;
  const void* a;
  Pitch a_pitch;
  const void* b;
  Pitch b_pitch;
  void* c;
};

// The pitch of a matrix that is contiguous along one axis, in the form that BLAS wants even if a size is 1.
inline Pitch plain_pitch(const Strides& strides, std::int64_t rows, std::int64_t columns) {
  const Pitch pitch{strides[strides.size() - 2], strides.back()};
  if ((pitch.column == 1 || columns == 1) && (rows == 1 || pitch.row >= columns))
    return {rows == 1 ? columns : pitch.row, 1};
  return {1, columns == 1 ? rows : pitch.column};
}

// The scratch memory that each thread needs.
inline constexpr std::int64_t gemm_scratch_bytes = 768 << 10;

void gemm(const GemmArgs& args, int threads, std::byte* scratch);

}  // namespace frit::cpu
