#pragma once

#include "backends/codegen/module.hpp"

// Products that are bound by reading a linear layer's weights, as in each step of a language model.
namespace frit::codegen {

bool is_row_product(const kernel::Matmul& op, const kernel::Head& head);
Kernels generate_row_product(const kernel::Matmul& op, const kernel::Head& head, const kernel::Launch& launch,
                             const Target& target);

Kernels generate_quantized_rows(const kernel::QuantizedMatmul& op, const kernel::Head& head,
                                const kernel::Launch& launch, const Target& target);

}  // namespace frit::codegen
