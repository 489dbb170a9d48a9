#pragma once

#include "core/op.hpp"
#include "frit/autocast.hpp"
#include "frit/tensor.hpp"

namespace frit::ops {

// The dtype that `op` runs in, where without autocast it would run in `dtype`.
DType autocast(const Op& op, DType dtype);

// An operand of `op`. It may be undefined.
Tensor autocast(const Op& op, const Tensor& x);

}  // namespace frit::ops
