#include "core/shape.hpp"

#include <algorithm>

#include "core/text.hpp"

namespace frit {

std::string to_string(const Shape& shape) {
  std::string list;
  for (const std::int64_t size : shape) append_item(list, std::to_string(size));
  return "[" + list + "]";
}

void check_shape(std::string_view op, const Shape& shape) {
  constexpr double max_elements = 0x1p56;
  if (shape.size() > max_rank) fail<ShapeError>(op, ": ", shape.size(), " dimensions; the most is ", max_rank);
  double count = 1;
  for (const std::int64_t size : shape) {
    if (size < 0) fail<ShapeError>(op, ": shape ", shape, " has a negative size");
    count *= static_cast<double>(std::max<std::int64_t>(size, 1));
  }
  if (count > max_elements) fail<ShapeError>(op, ": shape ", shape, " has more than 2^56 elements");
}

Strides dense_strides(const Shape& shape) {
  Strides strides(shape.size(), 1);
  for (std::size_t axis = shape.size(); axis-- > 1;) {
    strides[axis - 1] = strides[axis] * std::max<std::int64_t>(shape[axis], 1);
  }
  return strides;
}

bool same_layout(const Shape& shape, const Strides& a, const Strides& b) {
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1 && a[axis] != b[axis]) return false;
  }
  return true;
}

void broadcast_into(std::string_view op, Shape& shape, const Shape& other) {
  if (shape == other) return;
  Shape result(std::max(shape.size(), other.size()), 1);
  for (std::size_t back = 1; back <= result.size(); ++back) {
    const std::int64_t a = back <= shape.size() ? shape[shape.size() - back] : 1;
    const std::int64_t b = back <= other.size() ? other[other.size() - back] : 1;
    if (a != b && a != 1 && b != 1) {
      fail<ShapeError>(op, ": shapes ", shape, " and ", other,
                       " do not broadcast; from the right, sizes must be equal or 1");
    }
    result[result.size() - back] = a == 1 ? b : a;
  }
  check_shape(op, result);
  shape = std::move(result);
}

Strides broadcast_strides(const Shape& from, const Strides& strides, const Shape& to) {
  Strides result(to.size(), 0);
  for (std::size_t axis = 0; axis < from.size(); ++axis) {
    if (from[axis] != 1) result[to.size() - from.size() + axis] = strides[axis];
  }
  return result;
}

std::optional<Strides> reshaped_strides(const Shape& from, const Strides& strides, const Shape& to) {
  if (numel(from) <= 1) return dense_strides(to);
  Shape runs = from;
  Strides run_strides = strides;
  Strides* const layout = &run_strides;
  coalesce(runs, {&layout, 1});
  Strides result(to.size(), 0);
  for (std::size_t axis = to.size(); axis-- > 0;) {
    if (to[axis] == 1) continue;
    if (runs.back() % to[axis] != 0) return std::nullopt;
    result[axis] = run_strides.back();
    run_strides.back() *= to[axis];
    runs.back() /= to[axis];
    if (runs.back() == 1) {
      runs.pop_back();
      run_strides.pop_back();
    }
  }
  return result;
}

void coalesce(Shape& shape, std::span<Strides* const> layouts) {
  std::size_t rank = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const std::int64_t size = shape[axis];
    if (size == 1) continue;
    const bool joins = rank > 0 && std::ranges::all_of(layouts, [&](const Strides* strides) {
                         return (*strides)[rank - 1] == (*strides)[axis] * size;
                       });
    if (!joins) shape[rank++] = 1;
    shape[rank - 1] *= size;
    for (Strides* strides : layouts) (*strides)[rank - 1] = (*strides)[axis];
  }
  shape.resize(rank);
  for (Strides* strides : layouts) strides->resize(rank);
}

Shape permuted(const Shape& values, const Shape& axes) {
  Shape result;
  for (const std::int64_t axis : axes) result.push_back(values[axis]);
  return result;
}

std::size_t normalize_axis(std::string_view op, std::int64_t axis, std::size_t rank) {
  const auto count = static_cast<std::int64_t>(rank);
  if (axis < -count || axis >= count)
    fail<AxisError>(op, ": axis ", axis, " is out of range for ", rank, " dimensions");
  return static_cast<std::size_t>(axis < 0 ? axis + count : axis);
}

AxisMask normalize_axes(std::string_view op, const Axes& axes, std::size_t rank) {
  const std::optional<Shape>& list = axes.list();
  if (!list) return axis_bit(rank) - 1;
  AxisMask mask = 0;
  for (const std::int64_t axis : *list) {
    const AxisMask bit = axis_bit(normalize_axis(op, axis, rank));
    if ((mask & bit) != 0) fail<ShapeError>(op, ": axes ", *list, " name one axis twice");
    mask |= bit;
  }
  return mask;
}

Shape reduced_shape(const Shape& shape, AxisMask mask, bool keep) {
  Shape result;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (!has_axis(mask, axis)) {
      result.push_back(shape[axis]);
    } else if (keep) {
      result.push_back(1);
    }
  }
  return result;
}

std::int64_t extent(const Shape& shape, AxisMask mask) { return numel(reduced_shape(shape, ~mask)); }

}  // namespace frit
