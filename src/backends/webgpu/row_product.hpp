#pragma once

#include "backends/codegen/module.hpp"

// The product of a few rows with a linear layer's weights, as in each step of a language model.
namespace frit::webgpu {

bool is_row_product(const kernel::Matmul& op, const kernel::Head& head);
codegen::Kernels generate_row_product(const kernel::Matmul& op, const kernel::Head& head, const kernel::Launch& launch,
                                      const codegen::Target& target);

}  // namespace frit::webgpu
