// ViT, and DINOv2, which adds layer scales and takes images of any size. The defaults are those of transformers.
#include "core/text.hpp"
#include "frit/nn/normalization.hpp"
#include "frit/ops/reduction.hpp"
#include "llm/models/image_parts.hpp"
#include "llm/models/pre_norm.hpp"
#include "llm/models/stored_names.hpp"

namespace frit::models {
namespace {

PreNormLayout vit_layout(const Config& config) {
  const std::int64_t width = config.integer("hidden_size", 768);
  const std::int64_t heads = heads_at(config, "num_attention_heads", 12, width);
  const bool has_biases = config.flag("qkv_bias", true);
  return {
      .width = width,
      .heads = heads,
      .head_size = config.integer("head_dim", width / heads),
      .feed_forward = config.integer("intermediate_size", 3072),
      .norm_eps = config.fraction("layer_norm_eps", 1e-12),
      .activation = activation_at(config, "hidden_act", "gelu"),
      .attention = {"layernorm_before", "attention.q_proj", "attention.k_proj", "attention.v_proj", "attention.o_proj"},
      .mlp = {"layernorm_after", "mlp.fc1", "mlp.fc2"},
      .has_query_bias = has_biases,
      .has_key_bias = has_biases,
      .dropout = config.fraction("hidden_dropout_prob", 0),
      .attention_dropout = config.fraction("attention_probs_dropout_prob", 0)};
}

PreNormLayout dinov2_layout(const Config& config) {
  PreNormLayout layout = vit_layout(config);
  layout.feed_forward = layout.width * config.integer("mlp_ratio", 4, 1, 64);
  layout.norm_eps = config.fraction("layer_norm_eps", 1e-6);
  layout.attention.norm = "norm1";
  layout.mlp.norm = "norm2";
  layout.has_layer_scale = true;
  layout.dropout = 0;
  layout.drop_path = config.fraction("drop_path_rate", 0);
  if (config.flag("use_swiglu_ffn")) {
    layout.feed_forward = (layout.feed_forward * 2 / 3 + 7) / 8 * 8;
    layout.activation = silu;
    layout.mlp = {"norm2", "mlp.up_proj", "mlp.down_proj", "mlp.gate_proj"};
  }
  return layout;
}

Tensor class_token(const Output& encoded) { return encoded.last_hidden_state[{Slice{}, 0}]; }

class VisionTransformer final : public ImageModel {
 public:
  VisionTransformer(const Config& config, const Family& family, const PreNormLayout& layout, bool has_pooler)
      : ImageModel(text(family.name, base_task), config),
        is_vit_(&family == &vit),
        embeddings_(patch_embeddings(config, is_vit_ ? PatchStyle::Vit : PatchStyle::Dinov2, is_vit_ ? 16 : 14)),
        layers_(pre_norm_layers(layout, config.integer("num_hidden_layers", 12, 0, most_pre_norm_layers))),
        norm_(layout.width, {layout.norm_eps}) {
    if (!has_pooler) return;
    if (config.string("pooler_act", "tanh") != "tanh") config.refuse("pooler_act");
    pooler_.emplace(layout.width, config.integer("pooler_output_size", layout.width));
  }

  void visit_members(nn::MemberVisitor& visitor) override {
    visitor.visit("embeddings", *embeddings_);
    visitor.visit(is_vit_ ? "layers" : "encoder.layer", layers_);
    visitor.visit("layernorm", norm_);
    if (pooler_) visitor.visit("pooler.dense", *pooler_);
  }

  Output forward(const Inputs& inputs) override {
    Output output{.last_hidden_state = norm_(layers_((*embeddings_)(pixels_in(inputs), {}), {}))};
    if (!is_vit_) output.pooler_output = class_token(output);
    if (pooler_) output.pooler_output = tanh((*pooler_)(class_token(output)));
    return output;
  }

 private:
  bool is_vit_;
  std::unique_ptr<Block> embeddings_;
  Stack layers_;
  nn::LayerNorm norm_;
  std::optional<nn::Linear> pooler_;
};

std::unique_ptr<Model> build_vit(const Config& config, const Family& family, std::string_view task) {
  const PreNormLayout layout = vit_layout(config);
  const bool has_pooler = task == base_task && config.flag("add_pooling_layer", true);
  return with_image_head(config, family, task, std::make_unique<VisionTransformer>(config, family, layout, has_pooler),
                         {.features = layout.width, .summarize = class_token});
}

std::unique_ptr<Model> build_dinov2(const Config& config, const Family& family, std::string_view task) {
  const PreNormLayout layout = dinov2_layout(config);
  const auto summarize = [](const Output& encoded) {
    return concat({class_token(encoded), mean(encoded.last_hidden_state[{Slice{}, Slice{1}}], 1)}, 1);
  };
  return with_image_head(config, family, task, std::make_unique<VisionTransformer>(config, family, layout, false),
                         {.features = 2 * layout.width, .summarize = summarize});
}

// transformers has renamed these, and its files keep the former names.
void rename_attention(StateDict& stored) {
  rename(stored, "attention.query.", "q_proj.");
  rename(stored, "attention.key.", "k_proj.");
  rename(stored, "attention.value.", "v_proj.");
  rename(stored, "attention.output.dense.", "attention.o_proj.");
}

void adapt_vit(StateDict& stored, const Config& /*config*/) {
  rename_attention(stored);
  rename(stored, "encoder.layer.", "layers.");
  rename(stored, "intermediate.dense.", "mlp.fc1.");
  rename(stored, "output.dense.", "mlp.fc2.");
}

void adapt_dinov2(StateDict& stored, const Config& /*config*/) {
  rename_attention(stored);
  rename(stored, "weights_out.", "down_proj.");
  constexpr std::string_view joined = "weights_in.";
  for (const auto& [name, value] : StateDict(stored)) {
    const std::size_t at = name.find(joined);
    if (at == std::string::npos || value.ndim() == 0 || value.size(0) % 2 != 0) continue;
    const Tensors halves = split(value, 2);
    stored[std::string(name).replace(at, joined.size(), "gate_proj.")] = contiguous(halves[0]);
    stored[std::string(name).replace(at, joined.size(), "up_proj.")] = contiguous(halves[1]);
    stored.erase(name);
  }
}

}  // namespace

const Family vit{"ViT", "vit", "vit", image_tasks, build_vit, nullptr, Kind::Image, adapt_vit};
const Family dinov2{"Dinov2", "dinov2", "dinov2", image_tasks, build_dinov2, nullptr, Kind::Image, adapt_dinov2};

}  // namespace frit::models
