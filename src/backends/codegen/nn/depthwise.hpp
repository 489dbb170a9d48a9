#pragma once

#include "backends/codegen/module.hpp"

namespace frit::codegen {

// None unless the operands lie as `depthwise_support` asks.
std::optional<Kernels> generate_depthwise(const kernel::Convolution& op, const kernel::AnchorOp& anchor,
                                          const kernel::Launch& launch, const Target& target);

}  // namespace frit::codegen
