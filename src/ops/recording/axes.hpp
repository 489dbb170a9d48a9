#pragma once

#include "autograd/tape.hpp"
#include "core/dtype.hpp"
#include "frit/ops.hpp"

// What the functions that are composed of others share.
namespace frit::ops {

inline std::size_t rank_of(std::string_view op, const Tensor& x) { return node_of(x, op)->shape.size(); }

inline std::int64_t axis_of(std::string_view op, const Tensor& x, std::int64_t axis) {
  return static_cast<std::int64_t>(normalize_axis(op, axis, rank_of(op, x)));
}

// The options for a new tensor beside `x`.
inline TensorOptions beside(const Tensor& x, std::optional<DType> dtype = {}) { return {dtype, x.device()}; }

// The index that applies `item` to `axis`, which is not negative.
Indices at_axis(std::int64_t axis, const Index& item);

// `shape` with another size along `axis`, which may be negative.
Shape with_size(Shape shape, std::int64_t axis, std::int64_t size);

// A vector as a tensor of `rank` axes that lies along `axis`.
Tensor along_axis(const Tensor& vector, std::int64_t axis, std::int64_t rank);

// Each element's position along `axis`, shaped to broadcast against `x`.
Tensor positions_along(const Tensor& x, std::int64_t axis, DType dtype = int64);

// `x` with the axes in `mask` joined into a last one.
Tensor joined_last(const Tensor& x, AxisMask mask);

// A number as a zero-rank tensor with the dtype and device that it would have beside `other`.
Tensor as_tensor(const Operand& operand, const Operand& other);

// Both operands in their common dtype.
std::array<Tensor, 2> promoted(std::string_view op, const Operand& a, const Operand& b);

}  // namespace frit::ops
