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
