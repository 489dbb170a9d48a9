#pragma once

#include "frit/tensor.hpp"

namespace frit::ops {

// `grouped_matmul` from gathers and batched matmuls, for groups with these ends. Nothing is empty.
Tensor grouped_matmul_by_blocks(const Tensor& a, const Tensor& b, const Tensor& ends);

}  // namespace frit::ops
