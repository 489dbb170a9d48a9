#pragma once

#include "frit/tensor.hpp"

namespace frit::ops {

// `matmul`, which neither autocast nor TF32 rounds.
Tensor exact_matmul(const Tensor& a, const Tensor& b);

}  // namespace frit::ops
