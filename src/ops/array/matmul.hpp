#pragma once

#include "frit/tensor.hpp"

namespace frit::ops {

// Whether it is a view whose columns are contiguous, and whose rows are not.
bool is_column_major(const Tensor& matrix);

// `matmul`, which neither autocast nor TF32 rounds.
Tensor exact_matmul(const Tensor& a, const Tensor& b);

}  // namespace frit::ops
