#pragma once

#include <optional>

#include "core/shape.hpp"

namespace frit::plan {

// The points that a fused kernel runs over. Its steps may each see them in another shape, so its axes are cut
// finely enough for all of them.
struct Domain {
  Shape shape;
  AxisMask reduced = 0;

  [[nodiscard]] std::int64_t points() const { return numel(shape); }
  [[nodiscard]] std::int64_t row_length() const { return extent(shape, reduced); }
  [[nodiscard]] std::int64_t rows() const { return points() / row_length(); }

  // Strides over `sizes`, which covers all points or all rows, as strides over this domain.
  [[nodiscard]] Strides spread(const Shape& sizes, const Strides& strides) const;
};

// The domain of a kernel that does the work of both, if there is one.
std::optional<Domain> join(const Domain& a, const Domain& b);

}  // namespace frit::plan
