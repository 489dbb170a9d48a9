#pragma once

#include "kernel/capabilities.hpp"

// What the generated matmul and convolution kernels take, for the back ends that use them.
namespace frit::codegen {

// A matrix-vector product is bound by memory, which a reduction reads better than tiles do.
inline bool is_better_as_reduction(const kernel::Matmul& op, std::int64_t max_points) {
  return (op.m == 1 || op.n == 1) && numel(op.batch) * op.m * op.n * op.k <= max_points;
}

inline kernel::MatmulSupport matmul_support(const kernel::MatmulOperands& operands) {
  return {.left = {operands.left}, .right = {operands.right}};
}

inline kernel::ConvolutionSupport convolution_support(DType dtype) {
  return {.image = {dtype}, .filter = {dtype, kernel::Order::Dense}, .splits_stride_phases = true};
}

}  // namespace frit::codegen
