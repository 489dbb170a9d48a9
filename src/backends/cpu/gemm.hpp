#pragma once

#include "backends/cpu/vector_ops.hpp"

namespace frit::cpu {

// oneDNN has no float64 on the CPU. `c` is dense.
struct GemmArgs {
  std::int64_t m, n, k;
  const double* a;
  Pitch a_pitch;
  const double* b;
  Pitch b_pitch;
  double* c;
};

void gemm(const GemmArgs& args, int threads);

}  // namespace frit::cpu
