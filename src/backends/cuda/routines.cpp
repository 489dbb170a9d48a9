#include "backends/cuda/routines.hpp"

namespace frit::cuda {

std::shared_ptr<LibraryCall> make_call(Gpu& gpu, const kernel::Routine& op, const kernel::Head& head, bool) {
  if (op.family == kernel::Routine::Family::Fourier) return make_fourier_call(gpu, op, head);
  if (op.family == kernel::Routine::Family::Sparse) return nullptr;  // They all have generated kernels.
  return make_dense_call(gpu, op, head);
}

}  // namespace frit::cuda
