#pragma once

#include "core/op.hpp"
#include "frit/tensor.hpp"
#include "kernel/primitive.hpp"

namespace frit::ops {

// The dtype of a sum or product.
DType accumulated(const Op& op, DType dtype);

// The running totals along `axis`, which is not negative, without a gradient.
Tensor scan(kernel::Prim prim, const Tensor& x, std::int64_t axis, DType dtype);

}  // namespace frit::ops
