#pragma once

#include "backends/cpu/heavy.hpp"

namespace frit::cpu {

// Those of AVX512-BF16, or of AMX.
bool has_bfloat16_instructions();

// One matmul of two bfloat16 factors, with float32 sums. The instructions take subnormal numbers as zero.
std::unique_ptr<HeavyKernel> make_bfloat16_matmul(const kernel::Matmul& op, const kernel::AnchorOp& anchor,
                                                  int threads);

}  // namespace frit::cpu
