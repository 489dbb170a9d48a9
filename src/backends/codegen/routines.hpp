#pragma once

#include "backends/codegen/heavy.hpp"

// The kernels of each family of routines. There are none for a call that a CUDA library takes.
namespace frit::codegen {

Kernels generate_fourier(const kernel::Routine& op, const kernel::AnchorOp& anchor, const Target& target);
Kernels generate_dense(const kernel::Routine& op, const kernel::AnchorOp& anchor, const Target& target);
Kernels generate_sparse(const kernel::Routine& op, const kernel::AnchorOp& anchor, const Target& target);
Kernels generate_sampling(const kernel::Routine& op, const kernel::AnchorOp& anchor, const Target& target);

}  // namespace frit::codegen
