#include "backends/codegen/routines.hpp"

#include "core/text.hpp"

namespace frit::codegen {

Kernels generate(const kernel::Routine& op, const kernel::Head& head, const kernel::Launch&, const Target& target) {
  if (op.family == kernel::Routine::Family::Fourier) return generate_fourier(op, head, target);
  if (op.family == kernel::Routine::Family::Sparse) return generate_sparse(op, head, target);
  if (op.family == kernel::Routine::Family::Dense) return generate_dense(op, head, target);
  fail<DeviceError>("a GPU has no routine of the family ", static_cast<int>(op.family));
}

}  // namespace frit::codegen
