#pragma once

#include "ops/axes.hpp"

// Reads and writes at computed positions. On the other axes, an index has the shape of the tensor.
namespace frit::ops {

// Raises unless `index` holds integers that could lie in an axis of `size`.
void check_indices(std::string_view op, const Tensor& index, std::int64_t size);

// The part of a tensor of `shape` that `index` reaches on the other axes.
Indices reach_of(std::string_view op, const Shape& shape, std::int64_t axis, const Tensor& index);

Tensor gather_exactly(const Tensor& x, std::int64_t axis, const Tensor& index);

// `updates` has the shape of `index` and the dtype of `x`.
Tensor add_at(const Tensor& x, std::int64_t axis, const Tensor& index, const Tensor& updates);

// All updates of one element must be equal. Each of them gets that element's whole gradient.
Tensor store_at(const Tensor& x, std::int64_t axis, const Tensor& index, const Tensor& updates);

// The last update of an element wins. `index` broadcasts against `updates`.
Tensor replace_at(const Tensor& x, std::int64_t axis, const Tensor& index, const Tensor& updates);

// `value` as a tensor of `shape`, with the dtype and device of `target`.
Tensor fitted(std::string_view op, const Operand& value, const Shape& shape, const Tensor& target);

// The row-major positions of the elements of `mask` that are set.
Tensor flat_nonzero(const Tensor& mask);

// Indexing with tensors among the items.
Tensor select_advanced(const Tensor& x, const Indices& indices);
Tensor assign_advanced(const Tensor& x, const Indices& indices, const Operand& value);

}  // namespace frit::ops
