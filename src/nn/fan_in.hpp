#pragma once

#include <cmath>

#include "frit/parameter.hpp"
#include "frit/random.hpp"

namespace frit::nn {

// PyTorch's default for weights and biases alike: uniform within 1 / sqrt(fan in).
inline Parameter by_fan_in(const Shape& shape, std::int64_t fan_in, const TensorOptions& options) {
  const double bound = fan_in > 0 ? 1 / std::sqrt(static_cast<double>(fan_in)) : 0;
  return Parameter(uniform(shape, -bound, bound, options));
}

}  // namespace frit::nn
