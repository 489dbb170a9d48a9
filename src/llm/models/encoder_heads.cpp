#include "core/text.hpp"
#include "llm/models/encoder.hpp"
#include "llm/models/label_loss.hpp"

namespace frit::models {
namespace {

// An encoder with an output layer.
class Head : public Model {
 public:
  Head(const Config& config, const Family& family, const EncoderLayout& layout, std::int64_t outputs,
       std::optional<double> dropout)
      : Model(config.architecture(), config.json()),
        base_(config, family, layout),
        output_(layout.width, outputs),
        base_name_(family.base) {
    if (dropout) dropout_.emplace(*dropout);
  }

  [[nodiscard]] std::int64_t max_length() const override { return base_.max_length(); }

 protected:
  void visit_base(nn::MemberVisitor& visitor, std::string_view dropout_name = "dropout") {
    visitor.visit(base_name_, base_);
    if (dropout_) visitor.visit(dropout_name, *dropout_);
  }

  Output encode(const Inputs& inputs, bool takes_positions = false) {
    if (takes_positions ? inputs.labels.defined() : inputs.start_positions.defined() || inputs.end_positions.defined())
      fail<ValueError>(architecture(), takes_positions ? " takes start_positions and end_positions, not labels"
                                                       : " takes labels, not start_positions or end_positions");
    return base_({inputs.input_ids, inputs.attention_mask, inputs.token_type_ids, inputs.position_ids});
  }

  Tensor drop(const Tensor& x) { return dropout_ ? (*dropout_)(x) : x; }

  Encoder base_;
  nn::Linear output_;

 private:
  std::string_view base_name_;
  std::optional<nn::Dropout> dropout_;
};

class SequenceClassifier final : public Head {
 public:
  SequenceClassifier(const Config& config, const Family& family, const EncoderLayout& layout)
      : Head(config, family, layout, std::ssize(config.labels()), layout.sequence_head_dropout),
        summary_(layout.summary),
        problem_(config) {
    if (summary_ != Summary::Pooler) dense_.emplace(layout.width, layout.width);
  }

  void visit_members(nn::MemberVisitor& visitor) override {
    const bool is_nested = summary_ == Summary::Tanh;
    visit_base(visitor, is_nested ? "classifier.dropout" : "dropout");
    if (dense_) visitor.visit(is_nested ? "classifier.dense" : "pre_classifier", *dense_);
    visitor.visit(is_nested ? "classifier.out_proj" : "classifier", output_);
  }

  Output forward(const Inputs& inputs) override {
    const Output encoded = encode(inputs);
    Tensor x = encoded.pooler_output;
    if (dense_) {
      x = encoded.last_hidden_state[{Slice{}, 0}];
      x = summary_ == Summary::Tanh ? tanh((*dense_)(drop(x))) : relu((*dense_)(x));
    }
    const Tensor logits = output_(drop(x));
    return {.loss = problem_.loss(logits, inputs.labels), .logits = logits};
  }

 private:
  Summary summary_;
  LabelProblem problem_;
  std::optional<nn::Linear> dense_;
};

class TokenClassifier final : public Head {
 public:
  TokenClassifier(const Config& config, const Family& family, const EncoderLayout& layout)
      : Head(config, family, layout, std::ssize(config.labels()), layout.token_head_dropout) {}

  void visit_members(nn::MemberVisitor& visitor) override {
    visit_base(visitor);
    visitor.visit("classifier", output_);
  }

  Output forward(const Inputs& inputs) override {
    const Tensor logits = output_(drop(encode(inputs).last_hidden_state));
    return {.loss = inputs.labels.defined() ? class_loss(logits, inputs.labels) : Tensor(), .logits = logits};
  }
};

class QuestionAnswerer final : public Head {
 public:
  QuestionAnswerer(const Config& config, const Family& family, const EncoderLayout& layout)
      : Head(config, family, layout, 2, layout.answer_head_dropout) {}

  void visit_members(nn::MemberVisitor& visitor) override {
    visit_base(visitor);
    visitor.visit("qa_outputs", output_);
  }

  Output forward(const Inputs& inputs) override {
    if (inputs.start_positions.defined() != inputs.end_positions.defined())
      fail<ValueError>(architecture(), " needs both start_positions and end_positions, or neither");
    const Tensor logits = output_(drop(encode(inputs, true).last_hidden_state));
    Output output{.start_logits = logits[{ellipsis, 0}], .end_logits = logits[{ellipsis, 1}]};
    if (!inputs.start_positions.defined()) return output;
    // An answer that truncation has cut off counts for nothing.
    const std::int64_t length = logits.size(1);
    const auto loss_of = [&](const Tensor& scores, const Tensor& positions) {
      return class_loss(scores, clip(positions, 0, length), length);
    };
    output.loss =
        (loss_of(output.start_logits, inputs.start_positions) + loss_of(output.end_logits, inputs.end_positions)) / 2;
    return output;
  }
};

}  // namespace

std::unique_ptr<Model> build_encoder(const Config& config, const Family& family, std::string_view task,
                                     EncoderLayout layout) {
  for (const char* name : {"is_decoder", "add_cross_attention"}) config.refuse_if_set(name);
  if (config.string("position_embedding_type", "absolute") != "absolute") config.refuse("position_embedding_type");
  if (task == base_task) {
    layout.has_pooler = layout.has_pooler && config.flag("add_pooling_layer", true);
    return std::make_unique<Encoder>(config, family, layout);
  }
  const bool classifies_sequences = task == "ForSequenceClassification";
  layout.has_pooler = classifies_sequences && layout.summary == Summary::Pooler;
  if (classifies_sequences) return std::make_unique<SequenceClassifier>(config, family, layout);
  if (task == "ForTokenClassification") return std::make_unique<TokenClassifier>(config, family, layout);
  return std::make_unique<QuestionAnswerer>(config, family, layout);
}

}  // namespace frit::models
