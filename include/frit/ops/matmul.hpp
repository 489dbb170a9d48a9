#pragma once

#include "frit/tensor.hpp"

namespace frit {

/// The matrix product over the last two axes; the others broadcast. A vector counts as a row on the left and as a
/// column on the right.
FRIT_API Tensor matmul(const Tensor& a, const Tensor& b);

}  // namespace frit
