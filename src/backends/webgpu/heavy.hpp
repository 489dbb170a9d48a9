#pragma once

#include "backends/codegen/module.hpp"

// Fills in the hand-written kernels for a launch with a head.
namespace frit::webgpu {

codegen::Dispatches generate(const kernel::Matmul& op, const kernel::Head& head, const kernel::Launch& launch,
                             const codegen::Target& target);
codegen::Dispatches generate(const kernel::Convolution& op, const kernel::Head& head, const kernel::Launch& launch,
                             const codegen::Target& target);
codegen::Dispatches generate(const kernel::MaxPool& op, const kernel::Head& head, const kernel::Launch& launch,
                             const codegen::Target& target);

// A number that is fixed in the source. Negative ones wrap around.
std::string fixed(std::int64_t value);

}  // namespace frit::webgpu
