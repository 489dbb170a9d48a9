// BERT and the families that change little of it. The defaults are those of transformers.
#include "llm/models/encoder.hpp"

namespace frit::models {
namespace {

constexpr std::int64_t most_layers = 1024;

EncoderLayout bert_layout(const Config& config, std::int64_t default_vocabulary, std::int64_t default_padding) {
  const std::int64_t vocabulary = config.integer("vocab_size", default_vocabulary);
  const std::int64_t width = config.integer("hidden_size", 768);
  const double dropout = config.fraction("hidden_dropout_prob", 0.1);
  const double head_dropout = config.fraction("classifier_dropout", dropout);
  return {.vocabulary = vocabulary,
          .width = width,
          .layers = config.integer("num_hidden_layers", 12, 0, most_layers),
          .heads = heads_at(config, "num_attention_heads", 12, width),
          .feed_forward = config.integer("intermediate_size", 3072),
          .positions = config.integer("max_position_embeddings", 512),
          .token_types = config.integer("type_vocab_size", 2),
          .padding_id = config.integer("pad_token_id", default_padding, 0, vocabulary - 1),
          .norm_eps = config.fraction("layer_norm_eps", 1e-12),
          .dropout = dropout,
          .attention_dropout = config.fraction("attention_probs_dropout_prob", 0.1),
          .sequence_head_dropout = head_dropout,
          .token_head_dropout = head_dropout,
          .activation = activation_at(config, "hidden_act", "gelu"),
          .summary = Summary::Pooler,
          .names = {"attention.self.query", "attention.self.key", "attention.self.value", "attention.self.dropout",
                    "attention.output.dense", "attention.output.dropout", "attention.output.LayerNorm",
                    "intermediate.dense", "output.dense", "output.dropout", "output.LayerNorm"}};
}

EncoderLayout roberta_layout(const Config& config, std::int64_t default_vocabulary) {
  EncoderLayout layout = bert_layout(config, default_vocabulary, 1);
  if (layout.positions <= layout.padding_id + 1)
    config.refuse("max_position_embeddings", "it must be more than pad_token_id + 1");
  layout.counts_positions_from_padding = true;
  layout.summary = Summary::Tanh;
  return layout;
}

EncoderLayout mpnet_layout(const Config& config) {
  EncoderLayout layout = roberta_layout(config, 30527);
  layout.token_types = 0;
  layout.padding_id = 1;
  layout.has_relative_bias = true;
  layout.sequence_head_dropout = layout.token_head_dropout = layout.dropout;
  layout.names = {"attention.attn.q", "attention.attn.k",  "attention.attn.v",    "attention.attn.dropout",
                  "attention.attn.o", "attention.dropout", "attention.LayerNorm", "intermediate.dense",
                  "output.dense",     "output.dropout",    "output.LayerNorm"};
  return layout;
}

EncoderLayout distilbert_layout(const Config& config) {
  const std::int64_t vocabulary = config.integer("vocab_size", 30522);
  const std::int64_t width = config.integer("dim", 768);
  const double dropout = config.fraction("dropout", 0.1);
  return {.vocabulary = vocabulary,
          .width = width,
          .layers = config.integer("n_layers", 6, 0, most_layers),
          .heads = heads_at(config, "n_heads", 12, width),
          .feed_forward = config.integer("hidden_dim", 3072),
          .positions = config.integer("max_position_embeddings", 512),
          .padding_id = config.integer("pad_token_id", 0, 0, vocabulary - 1),
          .has_pooler = false,
          .dropout = dropout,
          .attention_dropout = config.fraction("attention_dropout", 0.1),
          .sequence_head_dropout = config.fraction("seq_classif_dropout", 0.2),
          .token_head_dropout = dropout,
          .answer_head_dropout = config.fraction("qa_dropout", 0.1),
          .activation = activation_at(config, "activation", "gelu"),
          .summary = Summary::Relu,
          .stack = "transformer.layer",
          .names = {"attention.q_lin", "attention.k_lin", "attention.v_lin", "attention.dropout", "attention.out_lin",
                    "", "sa_layer_norm", "ffn.lin1", "ffn.lin2", "ffn.dropout", "output_layer_norm"}};
}

template <auto layout_of, std::int64_t... defaults>
std::unique_ptr<Model> encoder_with(const Config& config, const Family& family, std::string_view task) {
  return build_encoder(config, family, task, layout_of(config, defaults...));
}

}  // namespace

const Family bert{"Bert", "bert", "bert", encoder_tasks, encoder_with<bert_layout, 30522, 0>};
const Family roberta{"Roberta", "roberta", "roberta", encoder_tasks, encoder_with<roberta_layout, 50265>};
const Family xlm_roberta{"XLMRoberta", "xlm-roberta", "roberta", encoder_tasks, encoder_with<roberta_layout, 30522>};
const Family distilbert{"DistilBert", "distilbert", "distilbert", encoder_tasks, encoder_with<distilbert_layout>};
const Family mpnet{"MPNet", "mpnet", "mpnet", encoder_tasks, encoder_with<mpnet_layout>};

}  // namespace frit::models
