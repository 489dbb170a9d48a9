#pragma once

#include <vector>

#include "frit/tensor.hpp"

namespace frit {

/// The same elements in another shape, in which one size may be -1. A view wherever strides can express it.
FRIT_API Tensor reshape(const Tensor& x, const Shape& shape);
/// Whether `reshape` copies nothing.
FRIT_API bool can_view(const Tensor& x, const Shape& shape);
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
/// A view in which the axes `from` have the places `to`. The others keep their order.
FRIT_API Tensor moveaxis(const Tensor& x, const Axes& from, const Axes& to);
/// A view that is reversed along `axes`.
FRIT_API Tensor flip(const Tensor& x, const Axes& axes = {});
/// A view of the windows of `size` elements that start every `step` along `axis`. A new last axis runs through each.
FRIT_API Tensor unfold(const Tensor& x, std::int64_t axis, std::int64_t size, std::int64_t step = 1);
/// A view of the diagonal `offset` places above the main one of two axes. It becomes the last axis.
FRIT_API Tensor diagonal(const Tensor& x, std::int64_t offset = 0, std::int64_t first = -2, std::int64_t second = -1);
/// The shape that all of `shapes` broadcast to.
FRIT_API Shape broadcast_shapes(const std::vector<Shape>& shapes);
/// Views of all tensors in their common shape.
FRIT_API Tensors broadcast_arrays(const Tensors& tensors);
/// A view that repeats `x` to fill `shape`.
FRIT_API Tensor broadcast_to(const Tensor& x, const Shape& shape);
/// `x` with dense, row-major memory of its own; `x` itself if it is not a view.
FRIT_API Tensor contiguous(const Tensor& x);
/// Joins tensors along an axis that they have.
FRIT_API Tensor concat(const std::vector<Tensor>& tensors, std::int64_t axis = 0);
/// Joins tensors of one shape along a new axis.
FRIT_API Tensor stack(const std::vector<Tensor>& tensors, std::int64_t axis = 0);

/// Views of `sections` equal parts along `axis`.
FRIT_API Tensors split(const Tensor& x, std::int64_t sections, std::int64_t axis = 0);
/// Views of the parts between the positions `cuts` along `axis`.
FRIT_API Tensors split_at(const Tensor& x, const std::vector<std::int64_t>& cuts, std::int64_t axis = 0);
/// Views of at most `chunks` parts of one size; only the last may be smaller.
FRIT_API Tensors chunk(const Tensor& x, std::int64_t chunks, std::int64_t axis = 0);
/// Views of each slice along `axis`.
FRIT_API Tensors unstack(const Tensor& x, std::int64_t axis = 0);

/// The whole of `x`, repeated along each axis. Shape and counts are aligned at their ends.
FRIT_API Tensor tile(const Tensor& x, const Shape& counts);
/// Each slice along `axis`, or each element, `counts` times in a row. A tensor of counts is evaluated.
FRIT_API Tensor repeat(const Tensor& x, const Operand& counts, std::optional<std::int64_t> axis = {});
/// Shifts the elements along `axes`, or in row-major order. What leaves at one end enters at the other.
FRIT_API Tensor roll(const Tensor& x, const Shape& shifts, const Axes& axes = {});

enum class PadMode : std::uint8_t {
  Constant,
  Reflect,    ///< 1 2 3 becomes 3 2 1 2 3 2 1.
  Symmetric,  ///< 1 2 3 becomes 2 1 1 2 3 3 2.
  Edge,
  Wrap,
};
struct PadWidth {
  std::int64_t before = 0;
  std::int64_t after = 0;
};
struct PadOptions {
  PadMode mode = PadMode::Constant;
  Scalar value = 0;
};
/// Extends each axis by its width. A single width serves all axes.
FRIT_API Tensor pad(const Tensor& x, const std::vector<PadWidth>& widths, const PadOptions& options = {});

enum class GridIndexing : std::uint8_t { XY, IJ };
/// Views of the coordinates on the grid that vectors span. With `XY`, the first two axes are swapped.
FRIT_API Tensors meshgrid(const Tensors& vectors, GridIndexing indexing = GridIndexing::XY);
/// The matrices with zeros above the diagonal `offset`.
FRIT_API Tensor tril(const Tensor& x, std::int64_t offset = 0);
/// The matrices with zeros below the diagonal `offset`.
FRIT_API Tensor triu(const Tensor& x, std::int64_t offset = 0);
/// `diagflat` of a vector, or `diagonal` of a matrix.
FRIT_API Tensor diag(const Tensor& x, std::int64_t offset = 0);
/// The square matrix with the elements of `x` on the diagonal `offset`.
FRIT_API Tensor diagflat(const Tensor& x, std::int64_t offset = 0);

}  // namespace frit
