#pragma once

#include "backends/cpu/heavy.hpp"

namespace frit::cpu {

// One matmul of float32 rows with columns of float32 or of 16 bits, which are all contiguous along the sum.
std::unique_ptr<HeavyKernel> make_dot_products(const kernel::Matmul& op, const kernel::AnchorOp& anchor, int threads);

}  // namespace frit::cpu
