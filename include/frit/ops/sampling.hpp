#pragma once

#include <vector>

#include "frit/tensor.hpp"

namespace frit {

/// `Bilinear` is linear along each axis, however many there are, and `Bicubic` likewise cubic.
enum class SampleMode : std::uint8_t { Bilinear, Nearest, Bicubic };
/// What lies outside the image.
enum class SamplePadding : std::uint8_t { Zeros, Border, Reflection };

struct GridSampleOptions {
  SampleMode mode = SampleMode::Bilinear;
  SamplePadding padding_mode = SamplePadding::Zeros;
  bool align_corners = false;  ///< -1 and 1 are the centres of the outermost pixels, not their outer edges.
};

/// Reads [N, C, H, W] at the points of `grid` [N, H', W', 2], whose x and y go from -1 to 1. Volumes and signals work
/// too, with three coordinates or one.
FRIT_API Tensor grid_sample(const Tensor& x, const Tensor& grid, const GridSampleOptions& options = {});

struct AffineGridOptions {
  bool align_corners = false;  ///< As for `grid_sample`.
};

/// The grid for `grid_sample` that maps a result of shape `size` through the matrices [N, 2, 3] or [N, 3, 4].
FRIT_API Tensor affine_grid(const Tensor& theta, const Shape& size, const AffineGridOptions& options = {});

namespace detail {

// One of the pixels along an axis that a position draws on.
struct Neighbour {
  Tensor index;
  Tensor weight;
  Tensor counts = {};  // Where false, the pixel reads as zero. Undefined if it never does.
};
using Neighbours = std::vector<Neighbour>;

// `position` is in pixels, along an axis of `size`.
FRIT_API Neighbours neighbours_at(const Tensor& position, std::int64_t size, const GridSampleOptions& options);

// Images [N, C, sizes...] at positions [N, ...], as [N, C, ...] in float32 or float64.
FRIT_API Tensor sample_at(const Tensor& x, const std::vector<Neighbours>& axes);

}  // namespace detail
}  // namespace frit
