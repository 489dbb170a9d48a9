#pragma once

#include "backends/cuda/library_call.hpp"
#include "backends/codegen/module.hpp"

// The library calls of each family of routines. Null for a routine that has a generated kernel.
namespace frit::cuda {

std::shared_ptr<LibraryCall> make_fourier_call(Gpu& gpu, const kernel::Routine& op, const kernel::Head& head);
std::shared_ptr<LibraryCall> make_dense_call(Gpu& gpu, const kernel::Routine& op, const kernel::Head& head);

// Otherwise its kernels are generated.
bool is_for_library(const kernel::Routine& op);

// What brings a library's result into the form that the routine promises.
codegen::Kernels kernels_after_library(const kernel::Routine& op, const kernel::Head& head, const codegen::Target& target);

}  // namespace frit::cuda
