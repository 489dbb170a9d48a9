#pragma once

#include <algorithm>
#include <cstdint>

#include "backends/cpu/fused/vector_ops.hpp"

namespace frit::cpu {

// Part of a tile.
struct Rectangle {
  std::int64_t row = 0, column = 0, rows = 0, columns = 0;
};

// The positions of a tile's elements, of which those in [0, limit) count as inside.
struct Clipping {
  std::int64_t first;
  Pitch pitch;
  std::int64_t rows, columns, limit;

  [[nodiscard]] bool is_all_inside() const {
    const std::int64_t down = pitch.row * (rows - 1);
    const std::int64_t across = pitch.column * (columns - 1);
    return first + std::min<std::int64_t>(down, 0) + std::min<std::int64_t>(across, 0) >= 0 &&
           first + std::max<std::int64_t>(down, 0) + std::max<std::int64_t>(across, 0) < limit;
  }

  // Calls `visit(rectangle, is_inside)` for parts that together cover the tile.
  template <class Visit>
  void for_each_part(Visit visit) const {
    const auto in_three = [&](std::int64_t start, std::int64_t step, std::int64_t count, auto part) {
      const auto [begin, end] = inside(start, step, count);
      if (begin > 0) visit(part(0, begin), false);
      if (end > begin) visit(part(begin, end - begin), true);
      if (count > end) visit(part(end, count - end), false);
    };
    if (pitch.column == 0 || columns == 1)
      return in_three(first, pitch.row, rows, [&](auto at, auto count) { return Rectangle{at, 0, count, columns}; });
    const std::int64_t alike = pitch.row == 0 ? rows : 1;
    for (std::int64_t row = 0; row < rows; row += alike) {
      in_three(first + row * pitch.row, pitch.column, columns,
               [&](auto at, auto count) { return Rectangle{row, at, alike, count}; });
    }
  }

 private:
  // The range of i below `count` for which start + i * step is inside.
  [[nodiscard]] std::pair<std::int64_t, std::int64_t> inside(std::int64_t start, std::int64_t step,
                                                             std::int64_t count) const {
    if (step < 0) return inside(limit - 1 - start, -step, count);
    const auto first_from = [&](std::int64_t position) {
      if (start >= position) return std::int64_t{0};
      return step == 0 ? count : std::min(count, (position - start + step - 1) / step);
    };
    return {first_from(0), first_from(limit)};
  }
};

}  // namespace frit::cpu
