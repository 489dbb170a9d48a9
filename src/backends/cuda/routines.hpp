#pragma once

#include "backends/codegen/module.hpp"
#include "backends/cuda/library_call.hpp"

// The library calls of each family of routines. Null for a routine that has a generated kernel.
namespace frit::cuda {

std::shared_ptr<LibraryCall> make_fourier_call(Gpu& gpu, const kernel::Routine& op, const kernel::AnchorOp& anchor);
std::shared_ptr<LibraryCall> make_dense_call(Gpu& gpu, const kernel::Routine& op, const kernel::AnchorOp& anchor);

// Otherwise its kernels are generated.
bool is_for_library(const kernel::Routine& op);

// What brings a library's result into the form that the routine promises.
codegen::Kernels kernels_after_library(const kernel::Routine& op, const kernel::AnchorOp& anchor,
                                       const codegen::Target& target);

}  // namespace frit::cuda
