#pragma once

#include <array>

#include "frit/nn/layers.hpp"
#include "llm/models/architectures.hpp"

// BERT's post-norm transformer encoder, and its heads. The families differ in an `EncoderLayout`.
namespace frit::models {

// The names of a layer's members. A family without one of the dropouts gives it no name.
struct EncoderLayerNames {
  std::string_view query, key, value, weights_dropout, attention_output, attention_dropout, attention_norm;
  std::string_view up, down, output_dropout, output_norm;
};

// What a sequence classifier does with the first token's state.
enum class Summary : std::uint8_t {
  Pooler,  // BERT: the base model's pooler, dropout.
  Tanh,    // RoBERTa: dropout, a dense layer, tanh, dropout.
  Relu,    // DistilBERT: a dense layer, ReLU, dropout.
};

struct EncoderLayout {
  std::int64_t vocabulary, width, layers, heads, feed_forward, positions;
  std::int64_t token_types = 0;
  std::int64_t padding_id = 0;
  bool counts_positions_from_padding = false;  // The first token's position is `padding_id` + 1.
  bool has_relative_bias = false;
  bool has_pooler = true;
  double norm_eps = 1e-12;
  double dropout, attention_dropout, sequence_head_dropout, token_head_dropout;
  std::optional<double> answer_head_dropout = {};
  Activation activation;
  Summary summary;
  std::string_view stack = "encoder.layer";
  EncoderLayerNames names;
};

inline constexpr std::array<std::string_view, 4> encoder_tasks{base_task, "ForSequenceClassification",
                                                               "ForTokenClassification", "ForQuestionAnswering"};

// The base model, without a head.
class Encoder final : public Model {
 public:
  Encoder(const Config& config, const Family& family, const EncoderLayout& layout);

  Output forward(const Inputs& inputs) override;
  void visit_members(nn::MemberVisitor& visitor) override;
  [[nodiscard]] std::int64_t max_length() const override;

 private:
  void check(const Inputs& inputs) const;

  EncoderLayout layout_;
  std::unique_ptr<Block> embeddings_;
  Stack layers_;
  std::optional<nn::Embedding> relative_bias_;
  std::optional<nn::Linear> pooler_;
};

// The encoder with the head of one of `encoder_tasks`.
std::unique_ptr<Model> build_encoder(const Config& config, const Family& family, std::string_view task,
                                     EncoderLayout layout);

}  // namespace frit::models
