// T5, and with gated feed-forward layers T5 1.1 and Flan-T5. The defaults are those of transformers.
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>

#include "frit/nn/normalization.hpp"
#include "llm/models/encoder_decoder.hpp"
#include "llm/models/relative_buckets.hpp"
#include "llm/models/stored_names.hpp"

namespace frit::models {
namespace {

PreNormLayout t5_layout(const Config& config, bool is_decoder) {
  std::string kind = config.string("feed_forward_proj", "relu");
  const bool is_gated = kind.starts_with("gated-");
  kind = kind == "gated-gelu" ? "gelu_new" : kind.substr(is_gated ? kind.find('-') + 1 : 0);
  kind = config.string("dense_act_fn", kind);
  const double dropout = config.fraction("dropout_rate", 0.1);
  PreNormLayout layout{.width = config.integer("d_model", 512),
                       .heads = config.integer("num_heads", 8),
                       .head_size = config.integer("d_kv", 64),
                       .feed_forward = config.integer("d_ff", 2048),
                       .norm_eps = config.fraction("layer_norm_epsilon", 1e-6),
                       .activation = activation_at(config.with({{"feed_forward_proj", kind}}), "feed_forward_proj", ""),
                       .attention = {"layer.0.layer_norm", "layer.0.SelfAttention.q", "layer.0.SelfAttention.k",
                                     "layer.0.SelfAttention.v", "layer.0.SelfAttention.o"},
                       .mlp = {"layer.1.layer_norm", "layer.1.DenseReluDense.wi", "layer.1.DenseReluDense.wo"},
                       .is_causal = is_decoder,
                       .scales_scores = false,
                       .has_rms_norms = true,
                       .has_query_bias = false,
                       .has_key_bias = false,
                       .has_other_biases = false,
                       .dropout = dropout,
                       .attention_dropout = dropout,
                       .activation_dropout = dropout};
  if (is_decoder) {
    layout.cross_attention = {"layer.1.layer_norm", "layer.1.EncDecAttention.q", "layer.1.EncDecAttention.k",
                              "layer.1.EncDecAttention.v", "layer.1.EncDecAttention.o"};
    layout.mlp = {"layer.2.layer_norm", "layer.2.DenseReluDense.wi", "layer.2.DenseReluDense.wo"};
  }
  if (is_gated) {
    layout.mlp.gate = is_decoder ? "layer.2.DenseReluDense.wi_0" : "layer.1.DenseReluDense.wi_0";
    layout.mlp.up = is_decoder ? "layer.2.DenseReluDense.wi_1" : "layer.1.DenseReluDense.wi_1";
  }
  return layout;
}

class T5Stack final : public CachingModel {
 public:
  T5Stack(const Config& config, const PreNormLayout& layout, std::int64_t layers, std::int64_t buckets)
      : CachingModel("T5Stack", config.json()),
        buckets_(buckets, config.integer("relative_attention_max_distance", 128, buckets / 2 + 1, 1 << 16),
                 !layout.is_causal),
        tokens_(config.integer("vocab_size", 32128), layout.width),
        relative_bias_(buckets, layout.heads),
        layers_(pre_norm_layers(layout, layers)),
        norm_(layout.width, {layout.norm_eps}),
        dropout_(layout.dropout) {}

  // Relative positions have no end.
  [[nodiscard]] std::int64_t max_length() const override { return INT32_MAX; }
  void visit_members(nn::MemberVisitor& visitor) override {
    visitor.visit_all("embed_tokens, block, block.0.layer.0.SelfAttention.relative_attention_bias", tokens_, layers_,
                      relative_bias_);
    visitor.visit_all("final_layer_norm, dropout", norm_, dropout_);
  }

  Tensor run(const Inputs& inputs, DecoderCache* cache) override {
    const Tensor& ids = inputs.input_ids;
    check_tokens(*this, ids, inputs.attention_mask);
    const Tensor buckets = cache != nullptr ? buckets_(cache->position, 1, cache->capacity, ids.device())
                                            : buckets_(0, ids.size(1), ids.size(1), ids.device());
    Tensor bias = permute_dims(relative_bias_(buckets), {2, 0, 1});
    if (inputs.attention_mask.defined())
      bias = where(key_mask(inputs.attention_mask), bias, -std::numeric_limits<double>::infinity());
    const Inputs shared{.attention_mask = bias,
                        .encoder_hidden_states = inputs.encoder_hidden_states,
                        .encoder_attention_mask = key_mask(inputs.encoder_attention_mask)};
    return dropout_(norm_(run_layers(layers_, dropout_(tokens_(ids)), shared, cache)));
  }

 private:
  RelativeBuckets buckets_;
  nn::Embedding tokens_, relative_bias_;
  Stack layers_;
  nn::RMSNorm norm_;
  nn::Dropout dropout_;
};

std::unique_ptr<Model> build_t5(const Config& config, const Family& family, std::string_view task) {
  const std::int64_t layers = config.integer("num_layers", 6, 1, most_pre_norm_layers);
  const std::int64_t decoder_layers = config.integer("num_decoder_layers", layers, 1, most_pre_norm_layers);
  const std::int64_t buckets = config.integer("relative_attention_num_buckets", 32, 4, 256);
  const std::int64_t width = config.integer("d_model", 512), vocabulary = config.integer("vocab_size", 32128);
  const std::int64_t padding = config.integer("pad_token_id", 0, 0, vocabulary - 1);
  const bool scales = config.flag("scale_decoder_outputs", config.flag("tie_word_embeddings", true));
  return std::make_unique<EncoderDecoder>(
      config, family, task,
      EncoderDecoderParts{
          .encoder = std::make_unique<T5Stack>(config, t5_layout(config, false), layers, buckets),
          .decoder = std::make_unique<T5Stack>(config, t5_layout(config, true), decoder_layers, buckets),
          .shared = nn::Embedding(vocabulary, width),
          .head_name = "lm_head",
          .width = width,
          .vocabulary = vocabulary,
          .start_id = config.integer("decoder_start_token_id", padding, 0, vocabulary - 1),
          .padding_id = padding,
          .head_scale = scales ? 1 / std::sqrt(width) : 1});
}

void adapt_t5(StateDict& stored, const Config& config) {
  stored.erase("decoder.block.0.layer.1.EncDecAttention.relative_attention_bias.weight");  // It was never used.
  tie(stored, {"shared.weight", "encoder.embed_tokens.weight", "decoder.embed_tokens.weight"});
  if (config.architecture().ends_with(base_task)) {
    stored.erase("lm_head.weight");
  } else if (config.flag("tie_word_embeddings", true)) {
    tie(stored, {"shared.weight", "lm_head.weight"});
  }
}

}  // namespace

const Family t5{"T5", "t5", "", encoder_decoder_tasks, build_t5, nullptr, Kind::TextToText, adapt_t5};

}  // namespace frit::models
