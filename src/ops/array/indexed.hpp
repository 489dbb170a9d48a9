#pragma once

#include "ops/recording/axes.hpp"
#include "ops/recording/faults.hpp"
#include "plan/builder.hpp"

// Reads and writes at computed positions. On the other axes, an index has the shape of the tensor.
namespace frit::ops {

// Raises unless `index` holds integers that could lie in an axis of `size`.
void check_indices(std::string_view op, const Tensor& index, std::int64_t size);

// The part of a tensor of `shape` that `index` reaches on the other axes.
Indices reach_of(std::string_view op, const Shape& shape, std::int64_t axis, const Tensor& index);

// If it `wraps`, negative indices count from the end.
Tensor gather_exactly(const Tensor& x, std::int64_t axis, const Tensor& index, bool wraps = true);
Tensor gather_within(const Tensor& x, std::int64_t axis, const Tensor& index, plan::Bounds bounds);
Tensor take_slices(const Tensor& x, const Tensor& indices, std::int64_t axis, bool wraps);

// The indices as int64 from the start of an axis of `size`, once they have been checked.
Tensor checked_positions(const Tensor& index, std::int64_t size);

// `updates` has the shape of `index` and the dtype of `x`.
Tensor add_at(const Tensor& x, std::int64_t axis, const Tensor& index, const Tensor& updates, bool wraps = true);

// All updates of one element must be equal. Each of them gets that element's whole gradient.
Tensor store_at(const Tensor& x, std::int64_t axis, const Tensor& index, const Tensor& updates);

// The last update of an element wins. `index` broadcasts against `updates`.
Tensor replace_at(const Tensor& x, std::int64_t axis, const Tensor& index, const Tensor& updates);

// `value` as a tensor of `shape`, with the dtype and device of `target`.
Tensor fitted(std::string_view op, const Operand& value, const Shape& shape, const Tensor& target);

// `x` with `updated` in place of a slice that it was computed from, and through which the gradient of that slice flows.
Tensor with_updated(const Tensor& x, const Indices& indices, const Tensor& updated);

// The row-major positions of the elements of `mask` that are set.
Tensor flat_nonzero(const Tensor& mask);

// Indexing with tensors among the items.
Tensor select_advanced(const Tensor& x, const Indices& indices);
Tensor assign_advanced(const Tensor& x, const Indices& indices, const Operand& value);

}  // namespace frit::ops
