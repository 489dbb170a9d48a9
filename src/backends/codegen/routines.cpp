#include "backends/codegen/routines.hpp"

namespace frit::codegen {

Kernels generate(const kernel::Routine& op, const kernel::Head& head, const kernel::Launch&, const Target& target) {
  if (op.family == kernel::Routine::Family::Fourier) return generate_fourier(op, head, target);
  if (op.family == kernel::Routine::Family::Sparse) return generate_sparse(op, head, target);
  return generate_dense(op, head, target);
}

}  // namespace frit::codegen
