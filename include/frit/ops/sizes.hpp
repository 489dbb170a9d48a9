#pragma once

#include <cstdint>

// The sizes of windows, strides and the like.
namespace frit {

/// One number for both axes of an image, or `{height, width}`.
struct Size2d {
  constexpr Size2d(std::int64_t both) : height(both), width(both) {}
  constexpr Size2d(std::int64_t rows, std::int64_t columns) : height(rows), width(columns) {}

  std::int64_t height;
  std::int64_t width;
};

/// One number for all axes of a volume, or `{depth, height, width}`.
struct Size3d {
  constexpr Size3d(std::int64_t all) : depth(all), height(all), width(all) {}
  constexpr Size3d(std::int64_t planes, std::int64_t rows, std::int64_t columns)
      : depth(planes), height(rows), width(columns) {}

  std::int64_t depth;
  std::int64_t height;
  std::int64_t width;
};

}  // namespace frit
