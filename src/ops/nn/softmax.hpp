#pragma once

#include "ops/recording/record.hpp"

namespace frit::ops {

struct SoftmaxParts {
  Value top;      // Each row's maximum.
  Value weights;  // exp(x - top).
  Value total;    // Each row's sum of weights.
};

SoftmaxParts softmax_parts(Builder& builder, const Value& x, AxisMask axes);

}  // namespace frit::ops
