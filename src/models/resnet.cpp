#include "frit/models/resnet.hpp"

#include <array>
#include <cmath>

#include "core/text.hpp"
#include "frit/nn/init.hpp"
#include "frit/ops/pooling.hpp"
#include "frit/ops/reduction.hpp"

namespace frit::models {
namespace {

constexpr std::int64_t stem_width = 64;

struct Layout {
  std::array<int, 4> blocks;
  std::int64_t expansion;
};

Layout layout_of(int depth) {
  switch (depth) {
    case 18: return {{2, 2, 2, 2}, 1};
    case 34: return {{3, 4, 6, 3}, 1};
    case 50: return {{3, 4, 6, 3}, 4};
    case 101: return {{3, 4, 23, 3}, 4};
    case 152: return {{3, 8, 36, 3}, 4};
    default: fail<ValueError>("resnet: the depth ", depth, " is not 18, 34, 50, 101 or 152");
  }
}

nn::Conv2d conv(std::int64_t in, std::int64_t out, std::int64_t size, std::int64_t stride,
                const ResNetOptions& options) {
  nn::Conv2d layer(
      in, out, size,
      {.stride = stride, .padding = size / 2, .bias = false, .dtype = options.dtype, .device = options.device});
  nn::init::normal(layer.weight, 0, std::sqrt(2 / static_cast<double>(out * size * size)));
  return layer;
}

nn::BatchNorm2d norm(std::int64_t channels, const ResNetOptions& options, bool ends_block = false) {
  nn::BatchNorm2d layer(channels, {.dtype = options.dtype, .device = options.device});
  if (ends_block && options.zero_init_residual) nn::init::constant(layer.weight, 0);
  return layer;
}

nn::Sequential shortcut(std::int64_t in, std::int64_t out, std::int64_t stride, const ResNetOptions& options) {
  if (in == out && stride == 1) return {};
  return nn::Sequential(conv(in, out, 1, stride, options), norm(out, options));
}

nn::Sequential stage(std::size_t number, const Layout& layout, const ResNetOptions& options) {
  const std::int64_t width = stem_width << number;
  std::int64_t in = number == 0 ? stem_width : width / 2 * layout.expansion;
  nn::Sequential blocks;
  for (int i = 0; i < layout.blocks[number]; ++i, in = width * layout.expansion) {
    const std::int64_t stride = i == 0 && number > 0 ? 2 : 1;
    if (layout.expansion == 1) {
      blocks.append(BasicBlock(in, width, stride, options));
    } else {
      blocks.append(Bottleneck(in, width, stride, options));
    }
  }
  return blocks;
}

}  // namespace

BasicBlock::BasicBlock(std::int64_t in, std::int64_t width, std::int64_t stride, const ResNetOptions& options)
    : conv1(conv(in, width, 3, stride, options)),
      bn1(norm(width, options)),
      conv2(conv(width, width, 3, 1, options)),
      bn2(norm(width, options, true)),
      downsample(shortcut(in, width, stride, options)) {}

Tensor BasicBlock::forward(const Tensor& x) {
  const Tensor residual = bn2(conv2(relu(bn1(conv1(x)))));
  return relu(residual + downsample(x));
}

Bottleneck::Bottleneck(std::int64_t in, std::int64_t width, std::int64_t stride, const ResNetOptions& options)
    : conv1(conv(in, width, 1, 1, options)),
      bn1(norm(width, options)),
      conv2(conv(width, width, 3, stride, options)),
      bn2(norm(width, options)),
      conv3(conv(width, 4 * width, 1, 1, options)),
      bn3(norm(4 * width, options, true)),
      downsample(shortcut(in, 4 * width, stride, options)) {}

Tensor Bottleneck::forward(const Tensor& x) {
  const Tensor residual = bn3(conv3(relu(bn2(conv2(relu(bn1(conv1(x))))))));
  return relu(residual + downsample(x));
}

ResNet::ResNet(int depth, const ResNetOptions& options)
    : conv1(conv(3, stem_width, 7, 2, options)),
      bn1(norm(stem_width, options)),
      layer1(stage(0, layout_of(depth), options)),
      layer2(stage(1, layout_of(depth), options)),
      layer3(stage(2, layout_of(depth), options)),
      layer4(stage(3, layout_of(depth), options)),
      fc(8 * stem_width * layout_of(depth).expansion, options.num_classes,
         {.dtype = options.dtype, .device = options.device}) {}

Tensor ResNet::features(const Tensor& images) {
  Tensor x = max_pool2d(relu(bn1(conv1(images))), 3, {.stride = 2, .padding = 1});
  for (nn::Sequential* layer : {&layer1, &layer2, &layer3, &layer4}) x = (*layer)(x);
  return mean(x, {-2, -1});
}

}  // namespace frit::models
