#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "frit/detail/small_vector.hpp"
#include "frit/export.hpp"

namespace frit {

/// A tensor's sizes, outermost first. It reads like a `std::vector<std::int64_t>`.
using Shape = detail::SmallVector<std::int64_t, 6>;

/// The most dimensions that a tensor can have.
inline constexpr int max_rank = 32;

/// The shape as "[2, 3]".
FRIT_API std::string to_string(const Shape& shape);

/// One axis, a list of axes, or (by default) all of them. Negative axes count from the end.
class Axes {
 public:
  Axes() = default;
  Axes(std::int64_t axis) : list_(Shape{axis}) {}
  Axes(std::initializer_list<std::int64_t> axes) : list_(Shape(axes)) {}
  Axes(const std::vector<std::int64_t>& axes) : list_(Shape(axes.begin(), axes.end())) {}

  /// The listed axes, or nothing for all of them.
  [[nodiscard]] const std::optional<Shape>& list() const { return list_; }

 private:
  std::optional<Shape> list_;
};

}  // namespace frit
