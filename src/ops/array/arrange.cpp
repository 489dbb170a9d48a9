// Splitting, repeating and padding.
#include <algorithm>

#include "ops/recording/axes.hpp"
#include "ops/recording/tracer.hpp"

namespace frit {
namespace {

using namespace ops;

Tensors parts_of_size(const Tensor& x, std::int64_t count, std::int64_t size, std::int64_t axis) {
  Tensors parts;
  for (std::int64_t i = 0; i < count; ++i) parts.push_back(x[at_axis(axis, Slice{i * size, (i + 1) * size})]);
  return parts;
}

// Repeats the whole axis, or each of its slices.
Tensor repeated(std::string_view op, const Tensor& x, std::int64_t axis, std::int64_t count, bool whole) {
  if (count < 0) fail<ValueError>(op, ": the count ", count, " is negative");
  if (count == 1) return x;
  const std::int64_t added = whole ? axis : axis + 1;
  const Tensor spread = expand_dims(x, added);
  return flatten(broadcast_to(spread, with_size(spread.shape(), added, count)), axis, axis + 1);
}

// Where in an axis of `size` the `positions` outside it take their values from.
Tensor folded(const Tensor& positions, std::int64_t size, PadMode mode) {
  if (mode == PadMode::Edge || size == 1) return clip(positions, 0, size - 1);
  if (mode == PadMode::Wrap) return positions % size;
  const std::int64_t period = mode == PadMode::Reflect ? 2 * size - 2 : 2 * size;
  const Tensor phase = positions % period;
  return minimum(phase, (mode == PadMode::Reflect ? period : period - 1) - phase);
}

// `x` with its ends extended by slices of itself, if it is long enough. Kernels read those in place.
std::optional<Tensor> extended(const Tensor& x, std::int64_t axis, PadWidth width, PadMode mode) {
  const std::int64_t size = x.size(axis);
  const std::int64_t skipped = mode == PadMode::Reflect ? 1 : 0;
  if (mode != PadMode::Edge && std::max(width.before, width.after) + skipped > size) return {};
  const auto part = [&](std::int64_t start, std::int64_t count) {
    return x[at_axis(axis, Slice{start, start + count})];
  };
  const auto end = [&](std::int64_t count, bool is_first) {
    if (mode == PadMode::Edge) return broadcast_to(part(is_first ? 0 : size - 1, 1), with_size(x.shape(), axis, count));
    if (mode == PadMode::Wrap) return part(is_first ? size - count : 0, count);
    return flip(part(is_first ? skipped : size - skipped - count, count), axis);
  };
  return concat({end(width.before, true), x, end(width.after, false)}, axis);
}

Tensor triangle(std::string_view op, const Tensor& x, std::int64_t offset, bool lower) {
  if (rank_of(op, x) < 2) fail<ShapeError>(op, ": needs matrices, not shape ", x.shape());
  const Tensor above = positions_along(x, -1) - positions_along(x, -2);
  return where(lower ? above <= offset : above >= offset, x, false);
}

constexpr Op pad_op{.name = "pad", .traced_as = TracedAs::Pad};

// Nothing if an element is shown more than twice, which other formats do not define.
std::optional<TracedCall> traced_pad(const Tensor& x, const std::vector<PadWidth>& widths, const PadOptions& options) {
  if (options.mode == PadMode::Symmetric || options.mode == PadMode::Wrap) return {};
  tracing::PadAttributes<std::int64_t> attributes{.mode = options.mode};
  for (std::int64_t axis = 0; axis < x.ndim(); ++axis) {
    const auto [before, after] = widths[axis % widths.size()];
    if (options.mode == PadMode::Reflect && std::max(before, after) >= x.size(axis)) return {};
    attributes.before.push_back(before);
    attributes.after.push_back(after);
  }
  return TracedCall({x}, attributes, {options.value});
}

}  // namespace

Tensors split(const Tensor& x, std::int64_t sections, std::int64_t axis) {
  axis = axis_of("split", x, axis);
  if (sections < 1 || x.size(axis) % sections != 0)
    fail<ShapeError>("split: axis ", axis, " of shape ", x.shape(), " has no ", sections,
                     " equal parts; give the positions, or use chunk");
  return parts_of_size(x, sections, x.size(axis) / sections, axis);
}

Tensors split_at(const Tensor& x, const std::vector<std::int64_t>& cuts, std::int64_t axis) {
  axis = axis_of("split", x, axis);
  Tensors parts;
  std::int64_t start = 0;
  for (const std::int64_t cut : cuts) parts.push_back(x[at_axis(axis, Slice{std::exchange(start, cut), cut})]);
  parts.push_back(x[at_axis(axis, Slice{start})]);
  return parts;
}

Tensors chunk(const Tensor& x, std::int64_t chunks, std::int64_t axis) {
  axis = axis_of("chunk", x, axis);
  if (chunks < 1) fail<ValueError>("chunk: needs at least one chunk, not ", chunks);
  if (x.size(axis) == 0) return parts_of_size(x, chunks, 0, axis);
  const std::int64_t size = (x.size(axis) - 1) / chunks + 1;
  return parts_of_size(x, ceil_div(x.size(axis), size), size, axis);
}

Tensors unstack(const Tensor& x, std::int64_t axis) {
  axis = axis_of("unstack", x, axis);
  Tensors slices;
  for (std::int64_t i = 0; i < x.size(axis); ++i) slices.push_back(x[at_axis(axis, i)]);
  return slices;
}

Tensor tile(const Tensor& x, const Shape& counts) {
  Tensor result = x;
  while (rank_of("tile", result) < counts.size()) result = expand_dims(result, 0);
  for (std::int64_t back = 1; back <= std::ssize(counts); ++back)
    result = repeated("tile", result, result.ndim() - back, counts[counts.size() - back], true);
  return result;
}

Tensor repeat(const Tensor& x, const Operand& counts, std::optional<std::int64_t> axis) {
  if (!axis) return repeat(flatten(x), counts, 0);
  const std::int64_t along = axis_of("repeat", x, *axis);
  const DType dtype = counts.is_number() ? counts.number().dtype() : node_of(counts.tensor(), "repeat")->dtype;
  if (!is_integer(dtype)) fail<DTypeError>("repeat: counts must be integers, not ", dtype);
  if (counts.is_number()) return repeated("repeat", x, along, counts.number().as<std::int64_t>(), false);
  const Tensor each = counts.tensor().to(int64);
  if (each.ndim() > 1 || (each.numel() != 1 && each.numel() != x.size(along)))
    fail<ShapeError>("repeat: counts of shape ", each.shape(), " do not fit axis ", along, " of shape ", x.shape());
  if (each.numel() == 1) return repeat(x, each.item<std::int64_t>(), along);
  if (each.numel() == 0) return x;
  const std::vector<std::int64_t> facts =
      stack({min(each), sum(each), sum(bitwise_right_shift(each, 31))}).to_vector<std::int64_t>();
  if (facts[0] < 0) fail<ValueError>("repeat: the count ", facts[0], " is negative");
  if (facts[2] >= std::int64_t{1} << 31 || facts[1] < 0)
    fail<ShapeError>("repeat: the counts add up to more than a tensor can hold");
  return take(x, searchsorted(cumsum(each, 0), arange(facts[1], beside(each)), {.right = true}), along);
}

Tensor roll(const Tensor& x, const Shape& shifts, const Axes& axes) {
  const Shape listed = axes.list().value_or(Shape{0});
  if (shifts.size() != 1 && shifts.size() != listed.size())
    fail<ShapeError>("roll: needs one shift, or one for each axis, not ", shifts, " for ", listed);
  Tensor result = axes.list() ? x : flatten(x);
  for (std::size_t i = 0; i < listed.size(); ++i) {
    const std::int64_t axis = axis_of("roll", result, listed[i]);
    const std::int64_t shift = shifts[i % shifts.size()] % std::max<std::int64_t>(result.size(axis), 1);
    if (shift != 0)
      result = concat({result[at_axis(axis, Slice{-shift})], result[at_axis(axis, Slice{0, -shift})]}, axis);
  }
  return reshape(result, x.shape());
}

Tensor pad(const Tensor& x, const std::vector<PadWidth>& widths, const PadOptions& options) {
  constexpr std::int64_t widest = std::int64_t{1} << 56;
  if (widths.size() != 1 && widths.size() != rank_of("pad", x))
    fail<ShapeError>("pad: needs one pair of widths, or one for each axis of shape ", x.shape(), ", not ",
                     widths.size());
  return traced(
      pad_op, [&] { return traced_pad(x, widths, options); },
      [&] {
        Shape shape = x.shape();
        Indices inside;
        Tensor result = x;
        for (std::int64_t axis = 0; axis < x.ndim(); ++axis) {
          const auto [before, after] = widths[axis % widths.size()];
          const std::int64_t size = shape[axis];
          if (std::min(before, after) < 0 || std::max(before, after) > widest)
            fail<ValueError>("pad: the widths ", before, " and ", after, " are not between 0 and 2^56; slice to crop");
          shape[axis] += before + after;
          inside.emplace_back(Slice{before, before + size});
          if (options.mode == PadMode::Constant || shape[axis] == size) continue;
          if (size == 0)
            fail<ShapeError>("pad: only a constant can extend the empty axis ", axis, " of shape ", x.shape());
          const std::optional<Tensor> joined = extended(result, axis, {before, after}, options.mode);
          result = joined ? *joined
                          : take(result, folded(arange(-before, size + after, 1, beside(x)), size, options.mode), axis);
        }
        if (options.mode != PadMode::Constant) return result;
        result = full(shape, options.value, beside(x, x.dtype()));
        return result.set(inside, x);
      });
}

Tensors meshgrid(const Tensors& vectors, GridIndexing indexing) {
  const std::int64_t rank = std::ssize(vectors);
  Tensors grids;
  for (std::int64_t i = 0; i < rank; ++i) {
    if (rank_of("meshgrid", vectors[i]) > 1)
      fail<ShapeError>("meshgrid: needs vectors, not shape ", vectors[i].shape());
    grids.push_back(along_axis(vectors[i], indexing == GridIndexing::XY && rank > 1 && i < 2 ? 1 - i : i, rank));
  }
  return broadcast_arrays(grids);
}

Tensor tril(const Tensor& x, std::int64_t offset) { return triangle("tril", x, offset, true); }
Tensor triu(const Tensor& x, std::int64_t offset) { return triangle("triu", x, offset, false); }

Tensor diag(const Tensor& x, std::int64_t offset) {
  if (rank_of("diag", x) == 0 || x.ndim() > 2)
    fail<ShapeError>("diag: needs a vector or a matrix, not shape ", x.shape());
  return x.ndim() == 1 ? diagflat(x, offset) : diagonal(x, offset);
}

Tensor diagflat(const Tensor& x, std::int64_t offset) {
  offset = std::max(offset, -INT64_MAX);
  const Tensor columns = pad(flatten(x), {{std::max<std::int64_t>(offset, 0), std::max<std::int64_t>(-offset, 0)}});
  return where(eye(columns.numel(), columns.numel(), offset, beside(x, bool_)), columns, false);
}

}  // namespace frit
