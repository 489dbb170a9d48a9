// transformers' ResNet: the blocks of `models::ResNet` under other names, in stages that config.json describes.
#include "frit/models/resnet.hpp"

#include "core/text.hpp"
#include "frit/ops/pooling.hpp"
#include "frit/ops/reduction.hpp"
#include "llm/models/image_parts.hpp"

namespace frit::models {
namespace {

void visit_pair(nn::MemberVisitor& visitor, std::string_view name, nn::Module& convolution, nn::Module& norm) {
  visitor.visit(text(name, ".convolution"), convolution);
  visitor.visit(text(name, ".normalization"), norm);
}

template <class Inner>
class Residual final : public Block {
 public:
  explicit Residual(Inner inner) : inner_(std::move(inner)) {}

  void visit_members(nn::MemberVisitor& visitor) override {
    if (inner_.downsample.size() > 0) visit_pair(visitor, "shortcut", inner_.downsample[0], inner_.downsample[1]);
    visit_pair(visitor, "layer.0", inner_.conv1, inner_.bn1);
    visit_pair(visitor, "layer.1", inner_.conv2, inner_.bn2);
    if constexpr (std::is_same_v<Inner, Bottleneck>) visit_pair(visitor, "layer.2", inner_.conv3, inner_.bn3);
  }

  Tensor forward(const Tensor& x, const Inputs& /*inputs*/) override { return inner_.forward(x); }

 private:
  Inner inner_;
};

std::unique_ptr<Block> residual(const Config& config, std::int64_t in, std::int64_t out, std::int64_t stride) {
  const std::string type = config.string("layer_type", "bottleneck");
  if (type == "basic") return std::make_unique<Residual<BasicBlock>>(BasicBlock(in, out, stride));
  if (type != "bottleneck") config.refuse("layer_type");
  if (out % 4 != 0) config.refuse("hidden_sizes", "a bottleneck needs multiples of 4");
  Bottleneck block(in, out / 4, stride);
  if (config.flag("downsample_in_bottleneck")) std::swap(block.conv1.options.stride, block.conv2.options.stride);
  return std::make_unique<Residual<Bottleneck>>(std::move(block));
}

class StagedResNet final : public ImageModel {
 public:
  StagedResNet(const Config& config, std::int64_t stem, const std::vector<std::int64_t>& widths)
      : ImageModel("ResNetModel", config),
        convolution_(config.integer("num_channels", 3), stem, 7, {.stride = 2, .padding = 3, .bias = false}),
        norm_(stem),
        stages_(widths.size()) {
    if (config.string("hidden_act", "relu") != "relu") config.refuse("hidden_act");
    const std::vector<std::int64_t> depths = config.integers("depths", {3, 4, 6, 3}, 1, 256);
    if (depths.size() != widths.size()) config.refuse("depths", "it must be as long as hidden_sizes");
    std::int64_t in = stem;
    for (std::size_t stage = 0; stage < widths.size(); ++stage) {
      const bool shrinks = stage > 0 || config.flag("downsample_in_first_stage");
      for (std::int64_t i = 0; i < depths[stage]; ++i, in = widths[stage])
        stages_[stage].blocks.push_back(residual(config, in, widths[stage], shrinks && i == 0 ? 2 : 1));
    }
  }

  void visit_members(nn::MemberVisitor& visitor) override {
    visit_pair(visitor, "embedder.embedder", convolution_, norm_);
    for (std::size_t i = 0; i < stages_.size(); ++i) visitor.visit(text("encoder.stages.", i, ".layers"), stages_[i]);
  }

  Output forward(const Inputs& inputs) override {
    Tensor x = max_pool2d(relu(norm_(convolution_(pixels_in(inputs)))), 3, {.stride = 2, .padding = 1});
    for (Stack& stage : stages_) x = stage(x, {});
    return {.last_hidden_state = x, .pooler_output = mean(x, {-2, -1}, {.keepdims = true})};
  }

 private:
  nn::Conv2d convolution_;
  nn::BatchNorm2d norm_;
  std::vector<Stack> stages_;
};

std::unique_ptr<Model> build_resnet(const Config& config, const Family& family, std::string_view task) {
  const std::vector<std::int64_t> widths = config.integers("hidden_sizes", {256, 512, 1024, 2048});
  if (widths.empty() || widths.size() > 16) config.refuse("hidden_sizes", "it must have 1 to 16 numbers");
  return with_image_head(
      config, family, task, std::make_unique<StagedResNet>(config, config.integer("embedding_size", 64), widths),
      {"classifier.1", widths.back(), [](const Output& encoded) { return flatten(encoded.pooler_output, 1); }});
}

}  // namespace

const Family resnet_family{"ResNet", "resnet", "resnet", image_tasks, build_resnet, nullptr, Kind::Image};

}  // namespace frit::models
