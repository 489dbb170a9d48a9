#pragma once

#include "ops/recording/record.hpp"

namespace frit::ops {

struct SoftmaxParts {
  Value top;      // Each row's maximum.
  Value weights;  // exp(x - top).
  Value total;    // Each row's sum of weights.
};

SoftmaxParts softmax_parts(Builder& builder, const Value& x, AxisMask axes);

// Its inputs are the result and the gradient of that.
bool is_softmax_gradient(const graph::Node& node);

}  // namespace frit::ops
