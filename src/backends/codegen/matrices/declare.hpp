#pragma once

#include "backends/codegen/module.hpp"
#include "backends/codegen/template.hpp"

namespace frit::codegen {

// A vector of workgroup memory holds so many 16-bit floats.
inline constexpr std::int64_t narrow_lanes = 8;

// Declares what matrices.wgsl has, with `vectors` of workgroup memory, and returns its variables.
Template declare_matrices(Module& module, const Target& target, DType dtype, std::int64_t vectors);

// The function that reads the bits of one 16-bit float by its position, or of eight as four words by half of it.
std::string bits_loader(Module& module, kernel::Operand operand, bool vectors);

// Writes each thread's elements of two matrices to slot 0, as float32: first of the sums, then of a left factor. An
// element's value is its row-major position. One subgroup runs it.
Kernel probe_layout(const Target& target, DType dtype);
MatrixLayout layout_from(std::span<const float> probed, const Target& target);

}  // namespace frit::codegen
