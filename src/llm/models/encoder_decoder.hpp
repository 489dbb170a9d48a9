#pragma once

#include <array>

#include "llm/models/pre_norm.hpp"

// What T5 and Whisper share.
namespace frit::models {

inline constexpr std::array<std::string_view, 2> encoder_decoder_tasks{base_task, "ForConditionalGeneration"};

// A stack of layers with its embeddings, which a generation can run one token at a time.
class CachingModel : public Model {
 public:
  Output forward(const Inputs& inputs) final { return {.last_hidden_state = run(inputs, nullptr)}; }
  virtual Tensor run(const Inputs& inputs, DecoderCache* cache) = 0;

 protected:
  using Model::Model;
};

struct EncoderDecoderParts {
  std::unique_ptr<Model> encoder;
  std::unique_ptr<CachingModel> decoder;
  std::optional<nn::Embedding> shared = {};  // T5's name for the table that both stacks have.
  std::string_view head_name;
  std::int64_t width, vocabulary;
  std::int64_t start_id, padding_id;
  double head_scale = 1;
};

class EncoderDecoder final : public Model {
 public:
  EncoderDecoder(const Config& config, const Family& family, std::string_view task, EncoderDecoderParts parts);

  Output forward(const Inputs& inputs) override;
  void visit_members(nn::MemberVisitor& visitor) override;
  [[nodiscard]] std::int64_t max_length() const override { return parts_.decoder->max_length(); }
  [[nodiscard]] std::string_view main_input_name() const override { return parts_.encoder->main_input_name(); }

  [[nodiscard]] std::int64_t start_id() const { return parts_.start_id; }
  [[nodiscard]] std::int64_t vocabulary() const { return parts_.vocabulary; }
  [[nodiscard]] Model& decoder() const { return *parts_.decoder; }
  // The decoder's `encoder_hidden_states` and `encoder_attention_mask`.
  Inputs encode(const Inputs& inputs);
  Tensor logits_of(const Tensor& states);
  // The float32 logits [rows, vocabulary] after one more token for each row.
  Tensor step(const Tensor& tokens, Inputs encoded, DecoderCache& cache);

 private:
  std::string prefix_;
  EncoderDecoderParts parts_;
  std::optional<nn::Linear> head_;
};

}  // namespace frit::models
