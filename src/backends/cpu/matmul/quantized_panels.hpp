#pragma once

#include "backends/cpu/heavy.hpp"

namespace frit::cpu {

// The quantized matmul for many rows. It is null if they are too few to gain, or if groups are not a multiple of 32.
std::unique_ptr<HeavyKernel> make_quantized_panels(const kernel::QuantizedMatmul& op, int threads);

}  // namespace frit::cpu
