#pragma once

#include "backends/cpu/heavy.hpp"

namespace frit::cpu {

// The weight gradient of a convolution with one filter for each channel.
std::unique_ptr<HeavyKernel> make_depthwise_gradient(const kernel::Convolution& op, int threads);

}  // namespace frit::cpu
