#pragma once

#include "ops/recording/record.hpp"

namespace frit::ops {

// Starts a node without inputs, on the device and in the dtype that `options` asks for.
template <class Kind, class... Attributes>
Record new_tensor(const Kind& op, const Shape& shape, DType usual, const TensorOptions& options,
                  const Attributes&... attributes) {
  check_shape(op.name, shape);
  Record record(op, shape, options.dtype.value_or(usual), attributes...);
  record.on(options.device.value_or(default_device()));
  return record;
}

// Makes a new tensor a leaf if `options` asks for that.
Tensor as_leaf(Tensor tensor, const TensorOptions& options);

// A ready tensor with a copy of dense host memory.
Tensor upload(const void* data, const Shape& shape, DType dtype, Device device);

}  // namespace frit::ops
