#include "onnx/operators/common.hpp"

#include <algorithm>

namespace frit::onnx::importer {

std::int64_t axis_in(std::int64_t axis, std::int64_t rank) {
  if (axis < -rank || axis >= rank) fail<AxisError>("axis ", axis, " is out of range for ", rank, " axes");
  return axis < 0 ? axis + rank : axis;
}

Shape axes_in(const Shape& axes, std::int64_t rank) {
  Shape found;
  for (std::int64_t axis = 0; axis < rank && axes.empty(); ++axis) found.push_back(axis);
  for (const std::int64_t given : axes) {
    const std::int64_t axis = axis_in(given, rank);
    if (std::ranges::find(found, axis) != found.end()) fail<AxisError>("axis ", axis, " is named twice");
    found.push_back(axis);
  }
  return found;
}

Axes as_axes(const Shape& axes) { return std::vector<std::int64_t>(axes.begin(), axes.end()); }

std::int64_t product(const Shape& factors) {
  double bound = 1;
  for (const std::int64_t factor : factors) {
    if (factor < 0) fail<ShapeError>("the sizes ", factors, " have a negative one");
    bound *= static_cast<double>(std::max<std::int64_t>(factor, 1));
  }
  if (bound > 0x1p56) fail<ShapeError>("the product of the sizes ", factors, " is more than 2^56");
  return numel(factors);
}

Shape part_of(const Shape& shape, std::int64_t first, std::int64_t last) {
  last = std::min<std::int64_t>(last, std::ssize(shape));
  return {shape.begin() + std::min(first, last), shape.begin() + last};
}

Shape joined(Shape first, const Shape& second) {
  first.append(second.begin(), second.end());
  return first;
}

Shape with_size(Shape shape, std::int64_t axis, std::int64_t size) {
  shape[axis_in(axis, std::ssize(shape))] = size;
  return shape;
}

std::int64_t positive(std::string_view what, std::int64_t value) {
  if (value < 1) fail<ValueError>(what, " must be positive, not ", value);
  return value;
}

Shape sized(std::string_view what, const Shape& list, std::int64_t count, std::optional<std::int64_t> usual) {
  if (list.empty() && usual) return Shape(count, *usual);
  if (std::ssize(list) != count) fail<ShapeError>(what, " needs ", count, " numbers, not ", list.size());
  return list;
}

Tensor sliced(const Tensor& x, std::int64_t axis, const Index& index) {
  Indices items;
  items.assign(axis_in(axis, x.ndim()), Slice{});
  items.push_back(index);
  return x[items];
}

Tensor along(const Tensor& vector, std::int64_t axis, std::int64_t rank) {
  return reshape(vector, with_size(Shape(rank, 1), axis, vector.numel()));
}

Tensor crop_or_pad(const Tensor& x, std::vector<PadWidth> widths, const PadOptions& options) {
  constexpr std::int64_t most = std::int64_t{1} << 56;
  Indices kept;
  bool grows = false;
  for (std::int64_t axis = 0; axis < x.ndim(); ++axis) {
    auto& [before, after] = widths[axis];
    const std::int64_t size = x.size(axis);
    if (std::min(before, after) < -most || std::max(before, after) > most || size + before + after < 0)
      fail<ShapeError>("the pads ", before, " and ", after, " do not fit axis ", axis, " of shape ", x.shape());
    const std::int64_t result = size + before + after;
    const std::int64_t first = std::clamp<std::int64_t>(-before, 0, size);
    const std::int64_t last = std::clamp(size + after, first, size);
    kept.emplace_back(Slice{first, last});
    before = std::clamp<std::int64_t>(before, 0, result);
    after = result - before - (last - first);
    grows = grows || before > 0 || after > 0;
  }
  return grows ? pad(x[kept], widths, options) : x[kept];
}

Tensor repeated(const Tensor& x, std::int64_t axis, std::int64_t times) {
  if (times == 1) return x;
  const Tensor split = expand_dims(x, axis + 1);
  return flatten(broadcast_to(split, with_size(split.shape(), axis + 1, times)), axis, axis + 1);
}

Tensor wide(const Tensor& x) { return is_floating(x.dtype()) && x.dtype() < float32 ? x.to(float32) : x; }

DType widest_float() { return supports(default_device(), float64) ? float64 : float32; }

Scalar lowest(DType dtype) {
  if (dtype == bool_) return false;
  return is_integer(dtype) ? Scalar(iinfo(dtype).min) : Scalar(-infinity);
}

Scalar highest(DType dtype) {
  if (dtype == bool_) return true;
  return is_integer(dtype) ? Scalar(iinfo(dtype).max) : Scalar(infinity);
}

}  // namespace frit::onnx::importer
