#include "backends/cpu/routines.hpp"

#include "kernel/routines/sampling.hpp"

namespace frit::cpu {

std::unique_ptr<HeavyKernel> make_heavy(const kernel::Routine& op, const kernel::AnchorOp& anchor, int threads) {
  if (op.family == kernel::Routine::Family::Fourier) return make_fourier(op, anchor, threads);
  if (op.family == kernel::Routine::Family::Sparse) return make_sparse(op, anchor, threads);
  if (op.family == kernel::sampling_family) return make_sampling(op, threads);
  return make_dense(op, anchor, threads);
}

}  // namespace frit::cpu
