#pragma once

#include <array>
#include <concepts>
#include <string_view>

#include "frit/ops/manipulation.hpp"
#include "frit/ops/sizes.hpp"

// Convolutions, as in PyTorch. The batch axis may be left out, and a bias may be undefined.
namespace frit {

namespace detail {
FRIT_API bool is_same_padding(std::string_view mode);
}

/// The zeros around a signal: one number, one for each axis, `{before, after}` for each axis, "same" or "valid".
template <std::size_t axes>
struct Padding {
  template <std::integral T>
  constexpr Padding(T all) {
    sides.fill({static_cast<std::int64_t>(all), static_cast<std::int64_t>(all)});
  }
  constexpr Padding(std::int64_t rows, std::int64_t columns)
    requires(axes == 2)
      : sides{{{rows, rows}, {columns, columns}}} {}
  constexpr Padding(std::int64_t planes, std::int64_t rows, std::int64_t columns)
    requires(axes == 3)
      : sides{{{planes, planes}, {rows, rows}, {columns, columns}}} {}
  constexpr Padding(std::int64_t before, std::int64_t after)
    requires(axes == 1)
      : sides{{{before, after}}} {}
  constexpr Padding(PadWidth rows, PadWidth columns)
    requires(axes == 2)
      : sides{rows, columns} {}
  constexpr Padding(PadWidth planes, PadWidth rows, PadWidth columns)
    requires(axes == 3)
      : sides{planes, rows, columns} {}
  /// "same" makes the output's size the input's over the stride, rounded up; an odd zero goes at the end.
  Padding(const char* mode) : same(detail::is_same_padding(mode)) {}

  std::array<PadWidth, axes> sides{};
  bool same = false;
};

template <std::size_t axes, class Size>
struct ConvOptions {
  Size stride = 1;
  Padding<axes> padding = 0;
  Size dilation = 1;
  std::int64_t groups = 1;
  PadMode padding_mode = PadMode::Constant;  ///< What stands in the padding; by default zeros.
};

using Conv1dOptions = ConvOptions<1, std::int64_t>;
using Conv2dOptions = ConvOptions<2, Size2d>;
using Conv3dOptions = ConvOptions<3, Size3d>;

/// Correlates signals [N, C, L] with filters [out, C / groups, length].
FRIT_API Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                       const Conv1dOptions& options = {});
/// Correlates images [N, C, H, W] with filters [out, C / groups, height, width].
FRIT_API Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                       const Conv2dOptions& options = {});
/// Correlates volumes [N, C, D, H, W] with filters [out, C / groups, depth, height, width].
FRIT_API Tensor conv3d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                       const Conv3dOptions& options = {});

template <class Size>
struct ConvTransposeOptions {
  Size stride = 1;
  Size padding = 0;         ///< Taken off both ends of the result.
  Size output_padding = 0;  ///< Added to its end. It is less than the stride or the dilation.
  std::int64_t groups = 1;
  Size dilation = 1;
};

using ConvTranspose1dOptions = ConvTransposeOptions<std::int64_t>;
using ConvTranspose2dOptions = ConvTransposeOptions<Size2d>;

/// The transpose of `conv1d`, with filters [C, out / groups, length].
FRIT_API Tensor conv_transpose1d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                                 const ConvTranspose1dOptions& options = {});
/// The transpose of `conv2d`, with filters [C, out / groups, height, width].
FRIT_API Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                                 const ConvTranspose2dOptions& options = {});

}  // namespace frit
