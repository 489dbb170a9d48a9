#pragma once

#include "backends/codegen/dispatch.hpp"

// The CUDA dialect. A kernel is named `run` and has one parameter, an array of its members' blocks. A block holds the
// addresses of the buffers and of the fault log, the member's first workgroup, and its arguments.
namespace frit::codegen::cuda {

inline constexpr Dialect dialect{.matmul_types = "matmul_types.cu",
                                 .unroll_hint = "#pragma unroll 4",
                                 .custom_source = &kernel::Custom::Source::cuda,
                                 .custom_prologue = "#undef let\n#undef var\n"};

// The bytes of one member's block, and where its 32-bit words start.
std::int64_t block_bytes(const Kernel& kernel);
std::int64_t first_word_offset(const Kernel& kernel);

// How many kernels like this one fit a launch's parameters.
std::size_t most_members(const Kernel& kernel);

// The blocks in the parameter. Few sizes occur, so that few kernels are compiled; spare ones start past the end.
std::size_t block_count(const Dispatch& dispatch);

std::string write_source(const Dispatch& dispatch);

}  // namespace frit::codegen::cuda
