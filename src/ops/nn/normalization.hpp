#pragma once

#include "ops/recording/record.hpp"

namespace frit::ops {

std::vector<std::int64_t> axes_in(AxisMask mask, std::int64_t rank);

// Raises unless each of `parts` is undefined or has `shape`. Returns the result's dtype.
DType check_norm(std::string_view op, const Tensor& x, const Shape& shape, TensorList parts, double eps);

// Raises unless `x` is [N, C, ...].
std::int64_t channels_of(std::string_view op, const Tensor& x);

}  // namespace frit::ops
