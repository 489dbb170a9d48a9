#pragma once

#include "backends/codegen/module.hpp"

// Matmuls that are bound by reading a linear layer's weights, as in each step of a language model.
namespace frit::codegen {

bool is_gemv(const kernel::Matmul& op, const kernel::AnchorOp& anchor);
Kernels generate_gemv(const kernel::Matmul& op, const kernel::AnchorOp& anchor, const kernel::Launch& launch,
                      const Target& target);

Kernels generate_quantized_rows(const kernel::QuantizedMatmul& op, const kernel::AnchorOp& anchor,
                                const kernel::Launch& launch, const Target& target);

Kernels generate_dequantize(const kernel::QuantizedMatmul& op, const kernel::AnchorOp& anchor, const Target& target);

}  // namespace frit::codegen
