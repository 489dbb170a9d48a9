#pragma once

#include "backends/cpu/heavy.hpp"

namespace frit::cpu {

// The quantized matmul for many rows, and groups that are a multiple of 32.
std::unique_ptr<HeavyKernel> make_quantized_panels(const kernel::QuantizedMatmul& op, int threads);

}  // namespace frit::cpu
