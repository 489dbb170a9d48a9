#include "backends/cpu/routines.hpp"

namespace frit::cpu {

std::unique_ptr<HeavyKernel> make_heavy(const kernel::Routine& op, const kernel::Head& head, int threads) {
  if (op.family == kernel::Routine::Family::Fourier) return make_fourier(op, head, threads);
  if (op.family == kernel::Routine::Family::Sparse) return make_sparse(op, head, threads);
  return make_dense(op, head, threads);
}

}  // namespace frit::cpu
