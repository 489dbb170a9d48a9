#pragma once

#include <optional>

#include "frit/nn/module.hpp"
#include "frit/ops/convolution.hpp"

// Convolutions as layers, with PyTorch's arguments, initialisation and state-dict keys.
namespace frit::nn {

template <std::size_t axes, class Size>
struct ConvLayerOptions {
  Size stride = 1;
  Padding<axes> padding = 0;
  Size dilation = 1;
  std::int64_t groups = 1;
  bool bias = true;
  PadMode padding_mode = PadMode::Constant;
  std::optional<DType> dtype = {};
  std::optional<Device> device = {};
};

template <class Size>
struct ConvTransposeLayerOptions {
  Size stride = 1;
  Size padding = 0;
  Size output_padding = 0;
  std::int64_t groups = 1;
  bool bias = true;
  Size dilation = 1;
  std::optional<DType> dtype = {};
  std::optional<Device> device = {};
};

using Conv1dLayerOptions = ConvLayerOptions<1, std::int64_t>;
using Conv2dLayerOptions = ConvLayerOptions<2, Size2d>;
using Conv3dLayerOptions = ConvLayerOptions<3, Size3d>;
using ConvTranspose1dLayerOptions = ConvTransposeLayerOptions<std::int64_t>;
using ConvTranspose2dLayerOptions = ConvTransposeLayerOptions<Size2d>;

/// `conv1d` with filters of its own.
struct FRIT_API Conv1d : Module {
  Conv1d(std::int64_t in_channels, std::int64_t out_channels, std::int64_t kernel_size,
         const Conv1dLayerOptions& given = {});

  Conv1dOptions options;
  Parameter weight;
  Parameter bias;
  FRIT_MEMBERS(weight, bias)

  [[nodiscard]] Tensor forward(const Tensor& x) const { return conv1d(x, weight, bias, options); }
};

/// `conv2d` with filters of its own.
struct FRIT_API Conv2d : Module {
  Conv2d(std::int64_t in_channels, std::int64_t out_channels, Size2d kernel_size, const Conv2dLayerOptions& given = {});

  Conv2dOptions options;
  Parameter weight;
  Parameter bias;
  FRIT_MEMBERS(weight, bias)

  [[nodiscard]] Tensor forward(const Tensor& x) const { return conv2d(x, weight, bias, options); }
};

/// `conv3d` with filters of its own.
struct FRIT_API Conv3d : Module {
  Conv3d(std::int64_t in_channels, std::int64_t out_channels, Size3d kernel_size, const Conv3dLayerOptions& given = {});

  Conv3dOptions options;
  Parameter weight;
  Parameter bias;
  FRIT_MEMBERS(weight, bias)

  [[nodiscard]] Tensor forward(const Tensor& x) const { return conv3d(x, weight, bias, options); }
};

/// `conv_transpose1d` with filters of its own.
struct FRIT_API ConvTranspose1d : Module {
  ConvTranspose1d(std::int64_t in_channels, std::int64_t out_channels, std::int64_t kernel_size,
                  const ConvTranspose1dLayerOptions& given = {});

  ConvTranspose1dOptions options;
  Parameter weight;
  Parameter bias;
  FRIT_MEMBERS(weight, bias)

  [[nodiscard]] Tensor forward(const Tensor& x) const { return conv_transpose1d(x, weight, bias, options); }
  /// With the output padding that gives the last axis this size.
  [[nodiscard]] Tensor forward(const Tensor& x, std::int64_t output_size) const;
};

/// `conv_transpose2d` with filters of its own.
struct FRIT_API ConvTranspose2d : Module {
  ConvTranspose2d(std::int64_t in_channels, std::int64_t out_channels, Size2d kernel_size,
                  const ConvTranspose2dLayerOptions& given = {});

  ConvTranspose2dOptions options;
  Parameter weight;
  Parameter bias;
  FRIT_MEMBERS(weight, bias)

  [[nodiscard]] Tensor forward(const Tensor& x) const { return conv_transpose2d(x, weight, bias, options); }
  /// With the output padding that gives the last axes these sizes.
  [[nodiscard]] Tensor forward(const Tensor& x, Size2d output_size) const;
};

}  // namespace frit::nn
