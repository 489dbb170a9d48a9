#pragma once

#include "frit/tensor.hpp"

// Negative indices count from the end. One out of range raises `IndexError` at the next read.
namespace frit {

/// The elements of `x` at `index` along `axis`, as in PyTorch; the result has the shape of `index`.
FRIT_API Tensor gather(const Tensor& x, std::int64_t axis, const Tensor& index);
/// `gather` in which `x` and `indices` broadcast on the other axes, as in NumPy.
FRIT_API Tensor take_along_axis(const Tensor& x, const Tensor& indices, std::int64_t axis = -1);
/// The slices of `x` at `indices` along `axis`, whose axes replace it.
FRIT_API Tensor take(const Tensor& x, const Tensor& indices, std::int64_t axis = 0);
/// `take` with a vector of indices, in PyTorch's order of arguments.
FRIT_API Tensor index_select(const Tensor& x, std::int64_t axis, const Tensor& index);
/// The slices whose coordinates lie along the last axis of `indices`. The first `batch_axes` axes of both match up.
FRIT_API Tensor gather_nd(const Tensor& x, const Tensor& indices, std::int64_t batch_axes = 0);

/// `x` with `values` at the row-major positions `indices`. Of repeated positions, the last one wins.
FRIT_API Tensor put(const Tensor& x, const Tensor& indices, const Operand& values);
/// `x` with `source` at `index` along `axis`: the inverse of `gather`. Of repeated positions, the last one wins.
FRIT_API Tensor scatter(const Tensor& x, std::int64_t axis, const Tensor& index, const Operand& source);

enum class ScatterReduction : std::uint8_t { Sum, Prod, Mean, Max, Min };
struct ScatterOptions {
  bool include_self = true;  ///< The elements of `x` that get a value take part.
};
/// `scatter` that reduces all values that meet in one element.
FRIT_API Tensor scatter_reduce(const Tensor& x, std::int64_t axis, const Tensor& index, const Operand& source,
                               ScatterReduction reduction, const ScatterOptions& options = {});

/// `x` with `value` where the bool `mask`, which broadcasts, holds.
FRIT_API Tensor masked_fill(const Tensor& x, const Tensor& mask, const Operand& value);
/// The elements where `mask` holds, as a vector. Both broadcast, and the mask is evaluated.
FRIT_API Tensor masked_select(const Tensor& x, const Tensor& mask);
/// The coordinates of the non-zero elements, as one vector for each axis. This evaluates `x`.
FRIT_API Tensors nonzero(const Tensor& x);
/// int64 rows that are 1 at each label. Without `classes`, the labels are evaluated to find the largest.
FRIT_API Tensor one_hot(const Tensor& labels, std::optional<std::int64_t> classes = {});

struct BincountOptions {
  Tensor weights = {};
  std::int64_t minlength = 0;
};
/// How often each number from 0 to the largest occurs in the vector `x`, or their weights' sums. This evaluates `x`.
FRIT_API Tensor bincount(const Tensor& x, const BincountOptions& options = {});

}  // namespace frit
