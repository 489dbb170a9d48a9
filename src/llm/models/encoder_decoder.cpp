#include "llm/models/encoder_decoder.hpp"

#include "core/text.hpp"
#include "frit/ops/creation.hpp"
#include "llm/models/label_loss.hpp"

namespace frit::models {

EncoderDecoder::EncoderDecoder(const Config& config, const Family& family, std::string_view task,
                               EncoderDecoderParts parts)
    : Model(config.architecture(), config.json()),
      prefix_(task == base_task || family.base.empty() ? "" : text(family.base, ".")),
      parts_(std::move(parts)) {
  if (task != base_task) head_.emplace(parts_.width, parts_.vocabulary, nn::LinearOptions{false});
}

void EncoderDecoder::visit_members(nn::MemberVisitor& visitor) {
  if (parts_.shared) visitor.visit("shared", *parts_.shared);
  visitor.visit(prefix_ + "encoder", *parts_.encoder);
  visitor.visit(prefix_ + "decoder", *parts_.decoder);
  if (head_) visitor.visit(parts_.head_name, *head_);
}

Inputs EncoderDecoder::encode(const Inputs& inputs) {
  // Whisper attends to its padding too.
  const Tensor mask = main_input_name() == "input_ids" ? inputs.attention_mask : Tensor();
  const Output encoded = (*parts_.encoder)(
      {.input_ids = inputs.input_ids, .attention_mask = mask, .input_features = inputs.input_features});
  return {.encoder_hidden_states = encoded.last_hidden_state, .encoder_attention_mask = mask};
}

Output EncoderDecoder::forward(const Inputs& inputs) {
  const Tensor& labels = inputs.labels;
  if (labels.defined() && !head_)
    fail<ValueError>(architecture(), " has no head, so it takes no labels; load it with another `architecture`");
  if (labels.defined() && (labels.ndim() != 2 || labels.size(1) == 0))
    fail<ValueError>(architecture(), ": labels must be [batch, length], not ", labels.shape());
  Tensor ids = inputs.decoder_input_ids;
  if (!ids.defined() && labels.defined()) {
    ids = concat({full_like(labels[{Slice{}, Slice{0, 1}}], parts_.start_id), labels[{Slice{}, Slice{0, -1}}]}, 1);
    ids = where(ids == -100, parts_.padding_id, ids);
  }
  check_tokens(*this, ids, inputs.decoder_attention_mask, "decoder_");
  Inputs decoding = encode(inputs);
  const Tensor encoded = decoding.encoder_hidden_states;
  if (encoded.size(0) != ids.size(0))
    fail<ValueError>(architecture(), ": the encoder has ", encoded.size(0), " rows, and the decoder ", ids.size(0));
  decoding.input_ids = ids;
  decoding.attention_mask = inputs.decoder_attention_mask;
  const Tensor states = (*parts_.decoder)(decoding).last_hidden_state;
  if (!head_) return {.last_hidden_state = states, .encoder_last_hidden_state = encoded};
  const Tensor logits = logits_of(states);
  return {.loss = labels.defined() ? class_loss(logits, labels) : Tensor(),
          .logits = logits,
          .encoder_last_hidden_state = encoded};
}

Tensor EncoderDecoder::step(const Tensor& tokens, Inputs encoded, DecoderCache& cache) {
  encoded.input_ids = expand_dims(tokens, 1);
  const Tensor states = parts_.decoder->run(encoded, &cache);
  ++cache.position;
  return logits_of(squeeze(states, 1)).to(float32);
}

Tensor EncoderDecoder::logits_of(const Tensor& states) {
  if (!head_) fail<ValueError>(architecture(), " has no head, so it cannot generate");
  return (*head_)(parts_.head_scale == 1 ? states : states * parts_.head_scale);
}

}  // namespace frit::models
