#pragma once

#include "backends/codegen/module.hpp"

// Fills in the hand-written kernels that the dialects share.
namespace frit::codegen {

Kernels generate(const kernel::Matmul& op, const kernel::AnchorOp& anchor, const kernel::Launch& launch,
                 const Target& target);
Kernels generate(const kernel::GroupedMatmul& op, const kernel::AnchorOp& anchor, const kernel::Launch& launch,
                 const Target& target);
Kernels generate(const kernel::Convolution& op, const kernel::AnchorOp& anchor, const kernel::Launch& launch,
                 const Target& target);
Kernels generate(const kernel::MaxPool& op, const kernel::AnchorOp& anchor, const kernel::Launch& launch,
                 const Target& target);
Kernels generate(const kernel::Attention& op, const kernel::AnchorOp& anchor, const kernel::Launch& launch,
                 const Target& target);

Kernels generate(const kernel::PagedAttention& op, const kernel::AnchorOp& anchor, const kernel::Launch& launch,
                 const Target& target);
Kernels generate(const kernel::QuantizedMatmul& op, const kernel::AnchorOp& anchor, const kernel::Launch& launch,
                 const Target& target);

Kernels generate(const kernel::Scan& op, const kernel::AnchorOp& anchor, const kernel::Launch& launch,
                 const Target& target);
Kernels generate(const kernel::ArgSort& op, const kernel::AnchorOp& anchor, const kernel::Launch& launch,
                 const Target& target);
Kernels generate(const kernel::Custom& op, const kernel::AnchorOp& anchor, const kernel::Launch& launch,
                 const Target& target);

Kernels generate(const kernel::Routine& op, const kernel::AnchorOp& anchor, const kernel::Launch& launch,
                 const Target& target);

// Appends a scan's kernels, which take their workspace after that of the others. `result` may be `source`.
void add_scan(Kernels& kernels, const kernel::Scan& op, const kernel::Operand& source, const kernel::Operand& result,
              const Target& target);

}  // namespace frit::codegen
