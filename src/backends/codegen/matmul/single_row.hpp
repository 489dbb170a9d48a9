#pragma once

#include "backends/codegen/module.hpp"
#include "kernel/capabilities.hpp"

// One row of 16-bit floats times a linear layer's weights, plain or quantized, as in each step of decoding one stream.
namespace frit::codegen {

// For the planner, before it has laid out the operands.
std::optional<kernel::MatmulSupport> single_row_support(const kernel::Matmul& op,
                                                        const kernel::MatmulOperands& operands, const Target& target);

// Whether the kernel takes the launch, with its prologue if it has one.
bool is_single_row(const kernel::Launch& launch, const Target& target);

Kernels generate_single_row(const kernel::Launch& launch, const Target& target);

}  // namespace frit::codegen
