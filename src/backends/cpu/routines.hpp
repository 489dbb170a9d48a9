#pragma once

#include "backends/cpu/heavy.hpp"

// The kernels of each family of routines.
namespace frit::cpu {

std::unique_ptr<HeavyKernel> make_fourier(const kernel::Routine& op, const kernel::AnchorOp& anchor, int threads);
std::unique_ptr<HeavyKernel> make_dense(const kernel::Routine& op, const kernel::AnchorOp& anchor, int threads);
std::unique_ptr<HeavyKernel> make_sparse(const kernel::Routine& op, const kernel::AnchorOp& anchor, int threads);
std::unique_ptr<HeavyKernel> make_sampling(const kernel::Routine& op, int threads);

}  // namespace frit::cpu
