#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "frit/shape.hpp"

namespace frit {

using detail::SmallVector;
using Strides = Shape;  // In elements.

// A set of axes; bit i stands for axis i.
using AxisMask = std::uint64_t;

constexpr AxisMask axis_bit(std::size_t axis) { return AxisMask{1} << axis; }
constexpr bool has_axis(AxisMask mask, std::size_t axis) { return (mask & axis_bit(axis)) != 0; }

constexpr std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }
constexpr std::int64_t round_up(std::int64_t a, std::int64_t multiple) { return ceil_div(a, multiple) * multiple; }

inline std::int64_t numel(const Shape& shape) {
  std::int64_t count = 1;
  for (const std::int64_t size : shape) count *= size;
  return count;
}

// Refuses negative sizes, too many dimensions, and sizes whose product in bytes could overflow.
void check_shape(std::string_view op, const Shape& shape);

Strides dense_strides(const Shape& shape);

// Whether two layouts of `shape` address the same elements. Axes of size 1 have no say.
bool same_layout(const Shape& shape, const Strides& a, const Strides& b);

inline bool is_dense(const Shape& shape, const Strides& strides) {
  return same_layout(shape, strides, dense_strides(shape));
}

// Widens `shape` to its broadcast with `other`.
void broadcast_into(std::string_view op, Shape& shape, const Shape& other);

// The strides that show a layout of `from` as the larger shape `to`.
Strides broadcast_strides(const Shape& from, const Strides& strides, const Shape& to);

// The strides that show a layout of `from` as `to`, if that is possible without a copy.
std::optional<Strides> reshaped_strides(const Shape& from, const Strides& strides, const Shape& to);

// Drops axes of size 1, and joins neighbours that are contiguous in every one of `layouts`.
void coalesce(Shape& shape, std::span<Strides* const> layouts);

// The items of `values` in the order `axes`.
Shape permuted(const Shape& values, const Shape& axes);

std::size_t normalize_axis(std::string_view op, std::int64_t axis, std::size_t rank);
AxisMask normalize_axes(std::string_view op, const Axes& axes, std::size_t rank);

// `shape` with the axes in `mask` set to 1, or left out.
Shape reduced_shape(const Shape& shape, AxisMask mask, bool keep = true);

// The product of the sizes in `mask`.
std::int64_t extent(const Shape& shape, AxisMask mask);

}  // namespace frit
