#include "backends/codegen/routines.hpp"

#include "kernel/routines/sampling.hpp"

namespace frit::codegen {

Kernels generate(const kernel::Routine& op, const kernel::AnchorOp& anchor, const kernel::Launch& launch,
                 const Target& target) {
  if (op.family == kernel::Routine::Family::Fourier) {
    require_short_positions(launch, target);
    return generate_fourier(op, anchor, target);
  }
  if (op.family == kernel::Routine::Family::Sparse) return generate_sparse(op, anchor, target);
  if (op.family == kernel::sampling_family) return generate_sampling(op, anchor, target);
  return generate_dense(op, anchor, target);
}

}  // namespace frit::codegen
