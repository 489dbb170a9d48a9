#include "ops/recording/axes.hpp"

namespace frit::ops {

Indices at_axis(std::int64_t axis, const Index& item) {
  Indices indices;
  indices.resize(axis, Slice{});
  indices.push_back(item);
  return indices;
}

Shape with_size(Shape shape, std::int64_t axis, std::int64_t size) {
  shape[axis < 0 ? axis + std::ssize(shape) : axis] = size;
  return shape;
}

Tensor along_axis(const Tensor& vector, std::int64_t axis, std::int64_t rank) {
  return reshape(vector, with_size(Shape(rank, 1), axis, vector.numel()));
}

Tensor positions_along(const Tensor& x, std::int64_t axis, DType dtype) {
  return along_axis(arange(x.size(axis), beside(x, dtype)), axis, x.ndim());
}

Tensor joined_last(const Tensor& x, AxisMask mask) {
  Shape order;
  for (const bool joined : {false, true}) {
    for (std::int64_t axis = 0; axis < x.ndim(); ++axis) {
      if (has_axis(mask, axis) == joined) order.push_back(axis);
    }
  }
  Shape shape = reduced_shape(x.shape(), mask, false);
  shape.push_back(extent(x.shape(), mask));
  return reshape(permute_dims(x, order), shape);
}

Tensor as_tensor(const Operand& operand, const Operand& other) {
  if (!operand.is_number()) return operand.tensor();
  if (other.is_number()) return full({}, operand.number());
  const DType own = operand.number().dtype();
  const DType theirs = other.tensor().dtype();
  return full({}, operand.number(),
              beside(other.tensor(), kind_rank(own) > kind_rank(theirs) ? result_type(own, theirs) : theirs));
}

std::array<Tensor, 2> promoted(std::string_view op, const Operand& a, const Operand& b) {
  const Tensor first = as_tensor(a, b);
  const Tensor second = as_tensor(b, first);
  const DType dtype = result_type(node_of(first, op)->dtype, node_of(second, op)->dtype);
  return {first.to(dtype), second.to(dtype)};
}

}  // namespace frit::ops
