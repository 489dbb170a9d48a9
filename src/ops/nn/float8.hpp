#pragma once

#include "frit/tensor.hpp"
#include "graph/node.hpp"

namespace frit::ops {

// Whether autocast has a linear layer multiply in 8-bit floats.
bool suits_float8(const Tensor& x, const Tensor& weight);
Tensor float8_linear(const Tensor& x, const Tensor& weight, const Tensor& bias);

// Whether the node scales its one input and converts it to 8-bit floats.
bool is_float8_conversion(const graph::Node& node);

}  // namespace frit::ops
