#pragma once

#include "frit/autocast.hpp"
#include "frit/tensor.hpp"

// Autocast touches neither float64 nor integers.
namespace frit::ops {

// An operand of an operation that autocast runs in 16 bits. It may be undefined.
Tensor autocast_narrow(const Tensor& x);

// An operand, or the dtype, of an operation that autocast runs in float32.
Tensor autocast_wide(const Tensor& x);
DType autocast_wide(DType dtype);

}  // namespace frit::ops
