#pragma once

#include "backends/cpu/heavy.hpp"

namespace frit::cpu {

// The product of float32 rows with 16-bit columns, which are all contiguous along the sum.
std::unique_ptr<HeavyKernel> make_narrow_product(const kernel::Matmul& op, const kernel::Head& head, int threads);

}  // namespace frit::cpu
