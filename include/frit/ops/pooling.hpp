#pragma once

#include <optional>

#include "frit/ops/sizes.hpp"
#include "frit/tensor.hpp"

// Pooling of signals [N, C, L], images [N, C, H, W] and volumes, as in PyTorch. The batch axis may be left out.
namespace frit {

template <class Size>
struct MaxPoolOptions {
  std::optional<Size> stride = {};  ///< By default the window.
  Size padding = 0;
  Size dilation = 1;
  bool ceil_mode = false;  ///< Adds a last window that hangs over the edge.
};

using MaxPool1dOptions = MaxPoolOptions<std::int64_t>;
using MaxPool2dOptions = MaxPoolOptions<Size2d>;

/// The maximum of each window.
FRIT_API Tensor max_pool1d(const Tensor& x, std::int64_t window, const MaxPool1dOptions& options = {});
FRIT_API Tensor max_pool2d(const Tensor& x, Size2d window, const MaxPool2dOptions& options = {});
/// The maxima, and their int64 positions; in an image, `row * W + column`.
FRIT_API ValuesAndIndices max_pool1d_with_indices(const Tensor& x, std::int64_t window,
                                                  const MaxPool1dOptions& options = {});
FRIT_API ValuesAndIndices max_pool2d_with_indices(const Tensor& x, Size2d window, const MaxPool2dOptions& options = {});

template <class Size>
struct AvgPoolOptions {
  std::optional<Size> stride = {};  ///< By default the window.
  Size padding = 0;
  bool ceil_mode = false;  ///< Adds a last window that hangs over the edge.
  bool count_include_pad = true;
  std::optional<std::int64_t> divisor_override = {};
};

using AvgPool1dOptions = AvgPoolOptions<std::int64_t>;
using AvgPool2dOptions = AvgPoolOptions<Size2d>;
using AvgPool3dOptions = AvgPoolOptions<Size3d>;

/// The mean of each window.
FRIT_API Tensor avg_pool1d(const Tensor& x, std::int64_t window, const AvgPool1dOptions& options = {});
FRIT_API Tensor avg_pool2d(const Tensor& x, Size2d window, const AvgPool2dOptions& options = {});
FRIT_API Tensor avg_pool3d(const Tensor& x, Size3d window, const AvgPool3dOptions& options = {});

/// The means of evenly spread windows, as many as give the result the `size`.
FRIT_API Tensor adaptive_avg_pool1d(const Tensor& x, std::int64_t size);
FRIT_API Tensor adaptive_avg_pool2d(const Tensor& x, Size2d size);
FRIT_API Tensor adaptive_avg_pool3d(const Tensor& x, Size3d size);
/// The maxima of those windows.
FRIT_API Tensor adaptive_max_pool1d(const Tensor& x, std::int64_t size);
FRIT_API Tensor adaptive_max_pool2d(const Tensor& x, Size2d size);
/// The maxima, and their int64 positions.
FRIT_API ValuesAndIndices adaptive_max_pool1d_with_indices(const Tensor& x, std::int64_t size);
FRIT_API ValuesAndIndices adaptive_max_pool2d_with_indices(const Tensor& x, Size2d size);

}  // namespace frit
