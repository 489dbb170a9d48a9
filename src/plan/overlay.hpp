#pragma once

#include <optional>
#include <vector>

#include "plan/steps.hpp"

namespace frit::plan {

// A number that is `start` at a step's first point, and changes by a stride along each of its axes.
struct Affine {
  std::int64_t start = 0;
  Strides strides;

  // Its least and greatest value over `shape`.
  [[nodiscard]] std::pair<std::int64_t, std::int64_t> range(const Shape& shape) const;
};

// Relates two layouts of one storage: a region that was written, and a read. It tells for each point of the read which
// point of the region it falls on. Both offsets are constants.
class Overlay {
 public:
  // The points of the read fall on the region only where `coordinate` is in [0, size).
  struct Bound {
    Affine coordinate;
    std::int64_t size;
  };

  // Splits the axes of `reader` so that each of them, as `input` reads, stays within one axis of the region.
  static void split_axes(Step& reader, std::size_t input, const Value& region);

  // Nothing if the coordinates are no affine functions, as for a read that runs on from one row into the next.
  static std::optional<Overlay> of(const Value& read, const Value& region);

  [[nodiscard]] const std::vector<Bound>& bounds() const { return bounds_; }
  [[nodiscard]] bool is_disjoint() const { return is_disjoint_; }

  // A layout over the region's points, as one over those of the read.
  [[nodiscard]] Value moved(Value value) const;

 private:
  Shape shape_;
  std::vector<Affine> coordinates_;  // For each axis of the region.
  std::vector<Bound> bounds_;
  bool is_disjoint_ = false;
};

}  // namespace frit::plan
