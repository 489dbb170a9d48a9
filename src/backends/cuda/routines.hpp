#pragma once

#include "backends/cuda/library_call.hpp"

// The library calls of each family of routines. Null for a routine that has a generated kernel.
namespace frit::cuda {

std::shared_ptr<LibraryCall> make_fourier_call(Gpu& gpu, const kernel::Routine& op, const kernel::Head& head);
std::shared_ptr<LibraryCall> make_dense_call(Gpu& gpu, const kernel::Routine& op, const kernel::Head& head);

}  // namespace frit::cuda
