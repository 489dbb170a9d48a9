// Whisper. The defaults are those of transformers.
#include "core/text.hpp"
#include "frit/nn/convolution.hpp"
#include "frit/nn/normalization.hpp"
#include "frit/ops/creation.hpp"
#include "llm/models/encoder_decoder.hpp"
#include "llm/models/stored_names.hpp"

namespace frit::models {
namespace {

Stack whisper_layers(const Config& config, const std::string& side) {
  const std::int64_t width = config.integer("d_model", 384);
  const std::int64_t heads = heads_at(config, (side + "_attention_heads").c_str(), 6, width);
  PreNormLayout layout{.width = width,
                       .heads = heads,
                       .head_size = width / heads,
                       .feed_forward = config.integer((side + "_ffn_dim").c_str(), 1536),
                       .norm_eps = 1e-5,
                       .activation = activation_at(config, "activation_function", "gelu"),
                       .attention = {"self_attn_layer_norm", "self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj",
                                     "self_attn.out_proj"},
                       .mlp = {"final_layer_norm", "fc1", "fc2"},
                       .is_causal = side == "decoder",
                       .has_key_bias = false,
                       .dropout = config.fraction("dropout", 0),
                       .attention_dropout = config.fraction("attention_dropout", 0),
                       .activation_dropout = config.fraction("activation_dropout", 0)};
  if (layout.is_causal) {
    layout.cross_attention = {"encoder_attn_layer_norm", "encoder_attn.q_proj", "encoder_attn.k_proj",
                              "encoder_attn.v_proj", "encoder_attn.out_proj"};
  }
  return pre_norm_layers(layout, config.integer((side + "_layers").c_str(), 4, 0, most_pre_norm_layers));
}

// Published checkpoints have these settings, which change only training, so it is training that refuses them.
std::string unimplemented_in_training(const Config& config) {
  for (const char* name : {"encoder_layerdrop", "decoder_layerdrop"}) {
    if (config.fraction(name, 0) > 0) return name;
  }
  return config.flag("apply_spec_augment") ? "apply_spec_augment" : "";
}

class WhisperEncoder final : public Model {
 public:
  WhisperEncoder(const Config& config, std::int64_t width)
      : Model("WhisperEncoder", config.json()),
        refused_(unimplemented_in_training(config)),
        bins_(config.integer("num_mel_bins", 80)),
        length_(config.integer("max_source_positions", 1500)),
        first_(bins_, width, 3, {.padding = 1}),
        second_(width, width, 3, {.stride = 2, .padding = 1}),
        positions_(zeros({length_, width}), false),
        layers_(whisper_layers(config, "encoder")),
        norm_(width),
        dropout_(config.fraction("dropout", 0)) {}

  [[nodiscard]] std::int64_t max_length() const override { return 0; }
  [[nodiscard]] std::string_view main_input_name() const override { return "input_features"; }
  void visit_members(nn::MemberVisitor& visitor) override {
    visitor.visit_all("conv1, conv2, embed_positions.weight, layers, layer_norm, dropout", first_, second_, positions_,
                      layers_, norm_, dropout_);
  }

  Output forward(const Inputs& inputs) override {
    const Tensor& features = inputs.input_features;
    if (!features.defined()) fail<ValueError>("Whisper needs input_features");
    if (features.ndim() != 3 || features.size(1) != bins_ || features.size(2) != 2 * length_) {
      fail<ValueError>("Whisper: input_features must be [batch, ", bins_, ", ", 2 * length_, "], not ",
                       features.shape());
    }
    if (training() && !refused_.empty())
      fail<ValueError>("Whisper: frit does not train with ", refused_, "; turn it off in config.json");
    const Tensor x = transpose(gelu(second_(gelu(first_(features.to(positions_.dtype())))))) + positions_;
    return {.last_hidden_state = norm_(layers_(dropout_(x), {}))};
  }

 private:
  std::string refused_;
  std::int64_t bins_, length_;
  nn::Conv1d first_, second_;
  Parameter positions_;  // Sinusoids, which are not trained.
  Stack layers_;
  nn::LayerNorm norm_;
  nn::Dropout dropout_;
};

class WhisperDecoder final : public CachingModel {
 public:
  WhisperDecoder(const Config& config, std::int64_t width, std::int64_t vocabulary, std::int64_t padding)
      : CachingModel("WhisperDecoder", config.json()),
        length_(config.integer("max_target_positions", 448)),
        tokens_(vocabulary, width, {padding}),
        positions_(length_, width),
        layers_(whisper_layers(config, "decoder")),
        norm_(width),
        dropout_(config.fraction("dropout", 0)) {}

  [[nodiscard]] std::int64_t max_length() const override { return length_; }
  void visit_members(nn::MemberVisitor& visitor) override {
    visitor.visit_all("embed_tokens, embed_positions, layers, layer_norm, dropout", tokens_, positions_, layers_, norm_,
                      dropout_);
  }

  Tensor run(const Inputs& inputs, DecoderCache* cache) override {
    const Tensor& ids = inputs.input_ids;
    check_tokens(*this, ids, inputs.attention_mask);
    const Tensor places = arange(ids.size(1), {int64, ids.device()}) + (cache != nullptr ? cache->position : 0);
    const Inputs shared{.attention_mask = key_mask(inputs.attention_mask),
                        .encoder_hidden_states = inputs.encoder_hidden_states};
    return norm_(run_layers(layers_, dropout_(tokens_(ids) + positions_(places)), shared, cache));
  }

 private:
  std::int64_t length_;
  nn::Embedding tokens_, positions_;
  Stack layers_;
  nn::LayerNorm norm_;
  nn::Dropout dropout_;
};

std::unique_ptr<Model> build_whisper(const Config& config, const Family& family, std::string_view task) {
  config.refuse_if_set("scale_embedding");
  const std::int64_t width = config.integer("d_model", 384), vocabulary = config.integer("vocab_size", 51865);
  const std::int64_t padding = config.integer("pad_token_id", 50256, 0, vocabulary - 1);
  return std::make_unique<EncoderDecoder>(
      config, family, task,
      EncoderDecoderParts{.encoder = std::make_unique<WhisperEncoder>(config, width),
                          .decoder = std::make_unique<WhisperDecoder>(config, width, vocabulary, padding),
                          .head_name = "proj_out",
                          .width = width,
                          .vocabulary = vocabulary,
                          .start_id = config.integer("decoder_start_token_id", 50257, 0, vocabulary - 1),
                          .padding_id = padding});
}

void adapt_whisper(StateDict& stored, const Config& config) {
  if (!config.architecture().ends_with(base_task) && config.flag("tie_word_embeddings", true))
    tie(stored, {"model.decoder.embed_tokens.weight", "proj_out.weight"});
}

}  // namespace

const Family whisper{"Whisper",     "whisper", "model",      encoder_decoder_tasks,
                     build_whisper, nullptr,   Kind::Speech, adapt_whisper};

}  // namespace frit::models
