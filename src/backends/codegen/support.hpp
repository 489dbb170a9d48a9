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

// For a depthwise convolution among channels-last images, which has a kernel of its own.
inline std::optional<kernel::ConvolutionSupport> depthwise_support(const kernel::Convolution& op, DType dtype) {
  constexpr std::int64_t widest_filter = 15, longest_stride = 4;
  if (op.groups != op.input[1] || op.groups != op.output[1] || op.groups % 4 != 0 || item_size(dtype) != 2 ||
      op.window.size[1] > widest_filter || op.window.stride[1] > longest_stride || op.input[2] == 1)
    return std::nullopt;
  return kernel::ConvolutionSupport{.image = {dtype, kernel::Order::ChannelsLast, true},
                                    .filter = {dtype, kernel::Order::FiltersLast, true}};
}

}  // namespace frit::codegen
