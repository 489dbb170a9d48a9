#include "llm/models/image_parts.hpp"

#include "core/text.hpp"
#include "frit/nn/convolution.hpp"
#include "frit/nn/layers.hpp"
#include "frit/ops/creation.hpp"
#include "frit/ops/interpolate.hpp"
#include "llm/models/label_loss.hpp"

namespace frit::models {
namespace {

Size2d size_at(const Config& config, const char* name, std::int64_t otherwise) {
  const std::vector<std::int64_t> sides = config.integers(name, {otherwise}, 1, 1 << 14);
  if (sides.empty() || sides.size() > 2) config.refuse(name, "it must be one number or two");
  return {sides.front(), sides.back()};
}

class PatchEmbeddings final : public Block {
 public:
  PatchEmbeddings(const Config& config, PatchStyle style, std::int64_t width, Size2d patch)
      : style_(style),
        has_mask_token_(style == PatchStyle::Dinov2 && config.flag("use_mask_token", true)),
        image_(size_at(config, "image_size", 224)),
        grid_(image_.height / patch.height, image_.width / patch.width),
        projection_(config.integer("num_channels", 3), width, patch, {.stride = patch, .bias = !is_clip()}),
        dropout_(is_clip() ? 0 : config.fraction("hidden_dropout_prob", 0)) {
    const std::int64_t tokens = grid_.height * grid_.width + 1;
    if (tokens == 1) config.refuse("patch_size", "it must not be larger than image_size");
    class_token_ = Parameter(zeros(is_clip() ? Shape{width} : Shape{1, 1, width}));
    positions_ = Parameter(zeros(is_clip() ? Shape{tokens, width} : Shape{1, tokens, width}));
    if (has_mask_token_) mask_token_ = Parameter(zeros({1, width}));
  }

  void visit_members(nn::MemberVisitor& visitor) override {
    if (is_clip()) {
      return visitor.visit_all("class_embedding, patch_embedding, position_embedding.weight", class_token_, projection_,
                               positions_);
    }
    visitor.visit("cls_token", class_token_);
    if (has_mask_token_) visitor.visit("mask_token", mask_token_);
    visitor.visit_all("position_embeddings, patch_embeddings.projection, dropout", positions_, projection_, dropout_);
  }

  Tensor forward(const Tensor& pixels, const Inputs& /*inputs*/) override {
    if (style_ != PatchStyle::Dinov2 && (pixels.size(-2) != image_.height || pixels.size(-1) != image_.width)) {
      fail<ValueError>("pixel_values is ", pixels.shape(), ", and the model takes images of height ", image_.height,
                       " and width ", image_.width);
    }
    const Tensor patches = projection_(pixels.to(class_token_.dtype()));
    const Tensor first = broadcast_to(class_token_, {patches.size(0), 1, patches.size(1)});
    const Tensor x = concat({first, transpose(flatten(patches, 2))}, 1) + positions_for(patches);
    return is_clip() ? x : dropout_(x);
  }

 private:
  [[nodiscard]] bool is_clip() const { return style_ == PatchStyle::Clip; }

  [[nodiscard]] Tensor positions_for(const Tensor& patches) const {
    Tensor stored = positions_.value();
    if (patches.size(2) == grid_.height && patches.size(3) == grid_.width) return stored;
    const Tensor grid = reshape(transpose(stored[{Slice{}, Slice{1}}]), {1, -1, grid_.height, grid_.width});
    const Tensor resized =
        interpolate(grid.to(float32), {.size = {patches.size(2), patches.size(3)}, .mode = InterpolateMode::Bicubic});
    return concat({stored[{Slice{}, Slice{0, 1}}], transpose(flatten(resized, 2)).to(stored.dtype())}, 1);
  }

  PatchStyle style_;
  bool has_mask_token_;  // Only pretraining uses it.
  Size2d image_, grid_;
  Parameter class_token_, mask_token_, positions_;
  nn::Conv2d projection_;
  nn::Dropout dropout_;
};

class HeadedModel final : public ImageModel {
 public:
  HeadedModel(const Config& config, const Family& family, std::unique_ptr<Model> base, const ImageHead& head)
      : ImageModel(config.architecture(), config),
        base_name_(family.base),
        base_(std::move(base)),
        head_(head),
        classifier_(head.features, std::ssize(config.labels())),
        problem_(config) {}

  void visit_members(nn::MemberVisitor& visitor) override {
    visitor.visit(base_name_, *base_);
    visitor.visit(head_.name, classifier_);
  }

  Output forward(const Inputs& inputs) override {
    Inputs unlabelled = inputs;
    unlabelled.labels = {};
    const Tensor logits = classifier_(head_.summarize((*base_)(unlabelled)));
    return {.loss = problem_.loss(logits, inputs.labels), .logits = logits};
  }

 private:
  std::string_view base_name_;
  std::unique_ptr<Model> base_;
  ImageHead head_;
  nn::Linear classifier_;
  LabelProblem problem_;
};

}  // namespace

const Tensor& ImageModel::pixels_in(const Inputs& inputs) const {
  const Tensor& pixels = inputs.pixel_values;
  if (!pixels.defined()) fail<ValueError>(architecture(), " needs pixel_values");
  if (pixels.ndim() != 4 || pixels.size(1) != channels_ || !is_floating(pixels.dtype())) {
    fail<ValueError>(architecture(), ": pixel_values must be floats [batch, ", channels_,
                     ", height, width], as ImageProcessor makes them, not ", pixels.dtype(), " ", pixels.shape());
  }
  if (inputs.attention_mask.defined()) fail<ValueError>(architecture(), " takes no attention_mask");
  if (inputs.labels.defined())
    fail<ValueError>(architecture(), " has no head, so it takes no labels; load it with another `architecture`");
  return pixels;
}

std::unique_ptr<Block> patch_embeddings(const Config& config, PatchStyle style, std::int64_t default_patch) {
  return std::make_unique<PatchEmbeddings>(config, style, config.integer("hidden_size", 768),
                                           size_at(config, "patch_size", default_patch));
}

std::unique_ptr<Model> with_image_head(const Config& config, const Family& family, std::string_view task,
                                       std::unique_ptr<Model> base, const ImageHead& head) {
  if (task == base_task) return base;
  return std::make_unique<HeadedModel>(config, family, std::move(base), head);
}

}  // namespace frit::models
