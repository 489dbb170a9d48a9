#pragma once

#include <vector>

#include "frit/tensor.hpp"

namespace frit {

/// `Nearest` takes the element under a result's first corner, `NearestExact` the one under its centre. The linear modes
/// are for one, two and three axes, and `Bicubic` for two.
enum class InterpolateMode : std::uint8_t { Nearest, NearestExact, Linear, Bilinear, Trilinear, Bicubic };

/// Give `size` or `scale_factor`: one number for all resized axes, or one for each.
struct InterpolateOptions {
  Shape size = {};
  std::vector<double> scale_factor = {};  ///< The sizes are rounded down.
  InterpolateMode mode = InterpolateMode::Nearest;
  bool align_corners = false;           ///< The first and last elements keep their positions; not for nearest modes.
  bool recompute_scale_factor = false;  ///< Positions follow the ratio of the sizes, not `scale_factor`.
  bool antialias = false;  ///< For `Bilinear` and `Bicubic`: the filter widens as the image shrinks, as in Pillow.
};

/// Resizes the one to three axes of `x` that follow [N, C], with PyTorch's source positions.
FRIT_API Tensor interpolate(const Tensor& x, const InterpolateOptions& options);

}  // namespace frit
