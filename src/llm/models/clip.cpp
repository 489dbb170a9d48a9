// CLIP: a transformer for texts and one for images, whose embeddings share a space.
#include <cmath>

#include "core/text.hpp"
#include "frit/nn/normalization.hpp"
#include "frit/ops.hpp"
#include "llm/models/image_parts.hpp"
#include "llm/models/pre_norm.hpp"

namespace frit::models {
namespace {

PreNormLayout clip_layout(const Config& config, bool is_text) {
  const std::int64_t width = config.integer("hidden_size", is_text ? 512 : 768);
  const std::int64_t heads = heads_at(config, "num_attention_heads", is_text ? 8 : 12, width);
  return {
      .width = width,
      .heads = heads,
      .head_size = width / heads,
      .feed_forward = config.integer("intermediate_size", is_text ? 2048 : 3072),
      .norm_eps = config.fraction("layer_norm_eps", 1e-5),
      .activation = activation_at(config, "hidden_act", "quick_gelu"),
      .attention = {"layer_norm1", "self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj", "self_attn.out_proj"},
      .mlp = {"layer_norm2", "mlp.fc1", "mlp.fc2"},
      .is_causal = is_text,
      .attention_dropout = config.fraction("attention_dropout", 0)};
}

Stack clip_layers(const Config& config, const PreNormLayout& layout) {
  return pre_norm_layers(layout, config.integer("num_hidden_layers", 12, 0, most_pre_norm_layers));
}

class TextTower final : public Model {
 public:
  explicit TextTower(const Config& config)
      : Model("CLIPTextModel", config.json()),
        layout(clip_layout(config, true)),
        length_(config.integer("max_position_embeddings", 77)),
        end_id_(config.integer("eos_token_id", 49407, 0)),
        tokens_(config.integer("vocab_size", 49408), layout.width),
        positions_(length_, layout.width),
        layers_(clip_layers(config, layout)),
        norm_(layout.width, {layout.norm_eps}) {}

  [[nodiscard]] std::int64_t max_length() const override { return length_; }
  void visit_members(nn::MemberVisitor& visitor) override {
    visitor.visit_all("embeddings.token_embedding, embeddings.position_embedding, encoder.layers, final_layer_norm",
                      tokens_, positions_, layers_, norm_);
  }

  Output forward(const Inputs& inputs) override {
    const Tensor& ids = inputs.input_ids;
    check_tokens(*this, ids, inputs.attention_mask);
    const Tensor places =
        inputs.position_ids.defined() ? inputs.position_ids : arange(ids.size(1), {int64, ids.device()});
    const Tensor x =
        norm_(layers_(tokens_(ids) + positions_(places), {.attention_mask = key_mask(inputs.attention_mask)}));
    // The first published configs wrongly give 2 as the end token, which is in fact the highest.
    const Tensor ends = argmax(end_id_ == 2 ? ids : (ids == end_id_).to(int32), 1);
    return {.last_hidden_state = x, .pooler_output = squeeze(take_along_axis(x, reshape(ends, {-1, 1, 1}), 1), 1)};
  }

  PreNormLayout layout;

 private:
  std::int64_t length_, end_id_;
  nn::Embedding tokens_, positions_;
  Stack layers_;
  nn::LayerNorm norm_;
};

class VisionTower final : public ImageModel {
 public:
  explicit VisionTower(const Config& config)
      : ImageModel("CLIPVisionModel", config),
        layout(clip_layout(config, false)),
        embeddings_(patch_embeddings(config, PatchStyle::Clip, 32)),
        layers_(clip_layers(config, layout)),
        first_norm_(layout.width, {layout.norm_eps}),
        last_norm_(layout.width, {layout.norm_eps}) {}

  void visit_members(nn::MemberVisitor& visitor) override {
    visitor.visit_all("embeddings, pre_layrnorm, encoder.layers, post_layernorm", *embeddings_, first_norm_, layers_,
                      last_norm_);
  }

  Output forward(const Inputs& inputs) override {
    const Tensor x = layers_(first_norm_((*embeddings_)(pixels_in(inputs), {})), {});
    return {.last_hidden_state = x, .pooler_output = last_norm_(x[{Slice{}, 0}])};
  }

  PreNormLayout layout;

 private:
  std::unique_ptr<Block> embeddings_;
  Stack layers_;
  nn::LayerNorm first_norm_, last_norm_;
};

// Older files have a second copy of a tower's settings, which counts.
Config tower_config(const Config& config, const std::string& name) {
  const std::string older = name + "_dict";
  return config.part((config.has(older.c_str()) ? older : name).c_str());
}

class Clip final : public Model {
 public:
  explicit Clip(const Config& config)
      : Model(config.architecture(), config.json()),
        text_(tower_config(config, "text_config")),
        vision_(tower_config(config, "vision_config")),
        text_projection_(text_.layout.width, config.integer("projection_dim", 512), {false}),
        visual_projection_(vision_.layout.width, config.integer("projection_dim", 512), {false}),
        logit_scale_(zeros({})) {}

  [[nodiscard]] std::int64_t max_length() const override { return text_.max_length(); }
  void visit_members(nn::MemberVisitor& visitor) override {
    visitor.visit_all("logit_scale, text_model, vision_model, visual_projection, text_projection", logit_scale_, text_,
                      vision_, visual_projection_, text_projection_);
  }

  Output forward(const Inputs& inputs) override {
    const bool has_texts = inputs.input_ids.defined(), has_images = inputs.pixel_values.defined();
    if (!has_texts && !has_images) fail<ValueError>(architecture(), " needs input_ids, pixel_values or both");
    if (inputs.labels.defined()) fail<ValueError>(architecture(), " takes return_loss, not labels");
    if (inputs.return_loss && (!has_texts || !has_images || inputs.input_ids.size(0) != inputs.pixel_values.size(0)))
      fail<ValueError>(architecture(), ": the loss needs one text for each image");
    Output output;
    if (has_images)
      output.image_embeds = normalize(visual_projection_(vision_({.pixel_values = inputs.pixel_values}).pooler_output));
    if (has_texts) {
      const Output encoded = text_({inputs.input_ids, inputs.attention_mask, {}, inputs.position_ids});
      output.text_embeds = normalize(text_projection_(encoded.pooler_output));
    }
    if (!has_texts || !has_images) return output;
    output.logits_per_text = linear(output.text_embeds, output.image_embeds) * exp(logit_scale_);
    output.logits_per_image = transpose(output.logits_per_text);
    if (!inputs.return_loss) return output;
    const Tensor own = arange(inputs.input_ids.size(0), {int64, inputs.input_ids.device()});
    output.loss = (cross_entropy(output.logits_per_text, own) + cross_entropy(output.logits_per_image, own)) / 2;
    return output;
  }

 private:
  TextTower text_;
  VisionTower vision_;
  nn::Linear text_projection_, visual_projection_;
  Parameter logit_scale_;
};

constexpr std::array clip_tasks{base_task};

std::unique_ptr<Model> build_clip(const Config& config, const Family& /*family*/, std::string_view /*task*/) {
  return std::make_unique<Clip>(config);
}

}  // namespace

const Family clip_family{"CLIP", "clip", "", clip_tasks, build_clip, nullptr, Kind::Image};

}  // namespace frit::models
