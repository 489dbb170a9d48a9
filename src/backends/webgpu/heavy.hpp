#pragma once

#include "backends/codegen/module.hpp"

// Fills in the product kernel for a launch with a head.
namespace frit::webgpu {

codegen::Kernels generate(const kernel::Matmul& op, const kernel::Head& head, const kernel::Launch& launch,
                          const codegen::Target& target);
codegen::Kernels generate(const kernel::QuantizedMatmul& op, const kernel::Head& head, const kernel::Launch& launch,
                          const codegen::Target& target);
codegen::Kernels generate(const kernel::Convolution& op, const kernel::Head& head, const kernel::Launch& launch,
                          const codegen::Target& target);

}  // namespace frit::webgpu
