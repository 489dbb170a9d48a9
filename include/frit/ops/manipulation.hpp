#pragma once

#include <vector>

#include "frit/tensor.hpp"

namespace frit {

/// The same elements in another shape, in which one size may be -1. A view wherever strides can express it.
FRIT_API Tensor reshape(const Tensor& x, const Shape& shape);
/// Joins the axes from `first` to `last`, both included.
FRIT_API Tensor flatten(const Tensor& x, std::int64_t first = 0, std::int64_t last = -1);
/// A view with a new axis of size 1 at `axis`.
FRIT_API Tensor expand_dims(const Tensor& x, std::int64_t axis);
/// A view without `axes`, which must have size 1; by default without every such axis.
FRIT_API Tensor squeeze(const Tensor& x, const Axes& axes = {});
/// A view whose axis i is the axis `axes[i]` of `x`.
FRIT_API Tensor permute_dims(const Tensor& x, const Shape& axes);
/// A view with two axes swapped; by default the last two.
FRIT_API Tensor transpose(const Tensor& x, std::int64_t first = -2, std::int64_t second = -1);
/// A view that repeats `x` to fill `shape`.
FRIT_API Tensor broadcast_to(const Tensor& x, const Shape& shape);
/// `x` with dense, row-major memory of its own; `x` itself if it is not a view.
FRIT_API Tensor contiguous(const Tensor& x);
/// Joins tensors along an axis that they have.
FRIT_API Tensor concat(const std::vector<Tensor>& tensors, std::int64_t axis = 0);
/// Joins tensors of one shape along a new axis.
FRIT_API Tensor stack(const std::vector<Tensor>& tensors, std::int64_t axis = 0);

/// The elements of `x` at `index` along `axis`, as in PyTorch; the result has the shape of `index`. Negative indices
/// count from the end, and one out of range raises `IndexError` at the next read.
FRIT_API Tensor gather(const Tensor& x, std::int64_t axis, const Tensor& index);
/// The slices of `x` at `indices` along `axis`, whose axes replace it.
FRIT_API Tensor take(const Tensor& x, const Tensor& indices, std::int64_t axis = 0);

}  // namespace frit
