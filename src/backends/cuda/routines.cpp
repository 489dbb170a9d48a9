#include "backends/cuda/routines.hpp"

namespace frit::cuda {

std::shared_ptr<LibraryCall> make_call(Gpu& gpu, const kernel::Routine& op, const kernel::Head& head, bool) {
  return op.family == kernel::Routine::Family::Fourier ? make_fourier_call(gpu, op, head) : nullptr;
  if (op.family == kernel::Routine::Family::Sparse) return make_sparse_call(gpu, op, head);
  return op.family == kernel::Routine::Family::Dense ? make_dense_call(gpu, op, head) : nullptr;
}

}  // namespace frit::cuda
