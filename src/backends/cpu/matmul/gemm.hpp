#pragma once

#include "backends/cpu/fused/vector_ops.hpp"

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

// The scratch memory that each thread needs.
inline constexpr std::int64_t gemm_scratch_bytes = 768 << 10;

void gemm(const GemmArgs& args, int threads, std::byte* scratch);

}  // namespace frit::cpu
