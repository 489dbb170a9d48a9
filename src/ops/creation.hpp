#pragma once

#include "ops/record.hpp"

namespace frit::ops {

// Starts a node without inputs, on the device and in the dtype that `options` asks for.
Record new_tensor(const Operation& op, const Shape& shape, DType usual, const TensorOptions& options);

// Makes a new tensor a leaf if `options` asks for that.
Tensor as_leaf(Tensor tensor, const TensorOptions& options);

// A ready tensor with a copy of dense host memory.
Tensor upload(const void* data, const Shape& shape, DType dtype, Device device);

}  // namespace frit::ops
