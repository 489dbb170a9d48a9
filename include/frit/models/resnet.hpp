#pragma once

#include "frit/nn/convolution.hpp"
#include "frit/nn/layers.hpp"
#include "frit/nn/normalization.hpp"

namespace frit::models {

struct ResNetOptions {
  std::int64_t num_classes = 1000;
  bool zero_init_residual = false;  ///< Starts each block as the identity, which helps when training from scratch.
  std::optional<DType> dtype = {};
  std::optional<Device> device = {};
};

/// Two 3 x 3 convolutions with a shortcut around them.
struct FRIT_API BasicBlock : nn::Module {
  BasicBlock(std::int64_t in, std::int64_t width, std::int64_t stride = 1, const ResNetOptions& options = {});

  nn::Conv2d conv1;
  nn::BatchNorm2d bn1;
  nn::Conv2d conv2;
  nn::BatchNorm2d bn2;
  nn::Sequential downsample;
  FRIT_MEMBERS(conv1, bn1, conv2, bn2, downsample)

  Tensor forward(const Tensor& x);
};

/// A 3 x 3 convolution between two 1 x 1 ones, with a shortcut around them. It gives 4 * `width` channels.
struct FRIT_API Bottleneck : nn::Module {
  Bottleneck(std::int64_t in, std::int64_t width, std::int64_t stride = 1, const ResNetOptions& options = {});

  nn::Conv2d conv1;
  nn::BatchNorm2d bn1;
  nn::Conv2d conv2;
  nn::BatchNorm2d bn2;
  nn::Conv2d conv3;
  nn::BatchNorm2d bn3;
  nn::Sequential downsample;
  FRIT_MEMBERS(conv1, bn1, conv2, bn2, conv3, bn3, downsample)

  Tensor forward(const Tensor& x);
};

/// He and others' residual network, with the layout and the state-dict keys of torchvision and timm.
struct FRIT_API ResNet : nn::Module {
  /// The depth is 18, 34, 50, 101 or 152.
  explicit ResNet(int depth, const ResNetOptions& options = {});

  nn::Conv2d conv1;
  nn::BatchNorm2d bn1;
  nn::Sequential layer1, layer2, layer3, layer4;
  nn::Linear fc;
  FRIT_MEMBERS(conv1, bn1, layer1, layer2, layer3, layer4, fc)

  /// What `fc` sees of images [N, 3, H, W]: [N, 512], or from depth 50 on [N, 2048].
  Tensor features(const Tensor& images);
  /// The logits.
  Tensor forward(const Tensor& images) { return fc(features(images)); }
};

/// A `ResNet` with fresh weights.
inline ResNet resnet(int depth, const ResNetOptions& options = {}) { return ResNet(depth, options); }

}  // namespace frit::models
