#include "llm/models/decoders/decoder.hpp"

#include <cmath>

#include "core/text.hpp"
#include "frit/autocast.hpp"
#include "frit/ops/creation.hpp"
#include "frit/ops/reduction.hpp"

namespace frit::models {
namespace {

constexpr std::int64_t ignored_label = -100;

// A sequence starts wherever a position does not follow the one before it.
Tensor sequences_of(const Tensor& positions) {
  const Tensor starts = positions[{Slice{}, Slice{1, {}}}] != positions[{Slice{}, Slice{0, -1}}] + 1;
  return cumsum(pad(starts.to(int32), {{0, 0}, {1, 0}}), 1);
}

// Each token's logits predict the next label. Shifting the labels, and not the logits, copies nothing large.
Tensor next_token_loss(const Tensor& logits, const Tensor& labels) {
  const Tensor last = full({labels.size(0), 1}, ignored_label, {int64, labels.device()});
  const Tensor next = concat({labels[{Slice{}, Slice{1, {}}}].to(int64), last}, 1);
  const Tensor wide = autocast_dtype() ? logits : logits.to(result_type(logits.dtype(), float32));
  return cross_entropy(flatten(wide, 0, 1), flatten(next), {.ignore_index = ignored_label});
}

}  // namespace

DecoderModel::DecoderModel(const Config& config, const Family& family, DecoderLayout layout, LayerSource& source)
    : Model(text(family.name, family.tasks.front()), config.json()),
      layout_(std::move(layout)),
      tokens_(add(layout_.names.embedding, source.token_embedding(text(family.base, ".", layout_.names.embedding)))),
      dropout_(add_dropout("drop", layout_.dropouts.embedding)) {
  const DecoderNames& names = layout_.names;
  const std::string path = text(family.base, ".");
  if (!names.positions.empty())
    positions_ = add(names.positions, source.position_embedding(text(path, names.positions)));
  for (std::size_t i = 0; i < layout_.layers.size(); ++i)
    stack_.blocks.push_back(make_decoder_layer(layout_, i, text(path, names.stack, ".", i, "."), source));
  norm_ = add(names.final_norm, source.norm(text(path, names.final_norm), layout_.width));
}

void DecoderModel::visit_members(nn::MemberVisitor& visitor) {
  for (auto& [name, layer] : layers) {
    if (&layer == norm_) visitor.visit(layout_.names.stack, stack_);
    visitor.visit(name, static_cast<nn::Module&>(layer));
  }
}

void DecoderModel::check(const Inputs& inputs) const {
  const Tensor& ids = inputs.input_ids;
  if (!ids.defined()) fail<ValueError>(architecture(), " needs input_ids");
  if (ids.ndim() != 2 || ids.size(1) == 0)
    fail<ValueError>(architecture(), ": input_ids must be [batch, length] with at least one token, not ", ids.shape());
  const Tensor& positions = inputs.position_ids;
  if (positions_ != nullptr && !positions.defined() && ids.size(1) > max_length())
    fail<ValueError>(architecture(), ": rows of ", ids.size(1), " tokens are longer than the model's ", max_length(),
                     "; turn on the tokenizer's truncation");
  if (positions.defined() && positions.shape() != ids.shape() && positions.shape() != Shape{1, ids.size(1)})
    fail<ValueError>(architecture(), ": position_ids is ", positions.shape(), ", and input_ids is ", ids.shape());
  if (inputs.attention_mask.defined() && inputs.attention_mask.shape() != ids.shape())
    fail<ValueError>(architecture(), ": attention_mask is ", inputs.attention_mask.shape(), ", and input_ids is ",
                     ids.shape());
  // transformers' GPT-2 looks them up among the tokens.
  if (positions_ != nullptr && inputs.token_type_ids.defined())
    fail<ValueError>(architecture(), " takes no token_type_ids");
  if (inputs.labels.defined() || inputs.start_positions.defined() || inputs.end_positions.defined())
    fail<ValueError>(architecture(), " has no head, so it takes no labels; load it with another `architecture`");
}

Tensor DecoderModel::run_layers(const Tensor& ids, const Tensor& positions,
                                std::shared_ptr<const detail::LayerContext> context) {
  Tensor x = (*tokens_)(ids);
  if (context->dtype) x = x.to(*context->dtype);
  // The factor is rounded to the dtype, as it was in training.
  if (layout_.scales_embedding) x = x * full({}, std::sqrt(layout_.width), {x.dtype(), x.device()});
  if (positions_ != nullptr) x = x + (*positions_)(positions);
  return stack_(apply_if_present(dropout_, x), {.context = std::move(context)});
}

Output DecoderModel::forward(const Inputs& inputs) {
  check(inputs);
  const Tensor& ids = inputs.input_ids;
  const bool has_positions = inputs.position_ids.defined();
  const Tensor positions =
      has_positions ? inputs.position_ids : expand_dims(arange(ids.size(1), {int64, ids.device()}), 0);
  auto context = std::make_shared<detail::LayerContext>();
  for (const Rotary& rotary : layout_.rotaries) {
    const Tensor length = rotary.short_length ? max(positions) + 1 : Tensor();
    context->rotations.push_back(rotary.at(positions, length, rotary.table(ids.device())));
  }
  if (inputs.attention_mask.defined()) {
    context->mask = reshape(inputs.attention_mask != 0, {ids.size(0), 1, 1, ids.size(1)});
  } else if (has_positions && ids.size(1) > 1) {
    context->sequence_ids = broadcast_to(sequences_of(positions), ids.shape());
  }
  return {.last_hidden_state = normalize(run_layers(ids, positions, std::move(context)))};
}

CausalModel::CausalModel(const Config& config, const Family& family, const DecoderLayout& layout, LayerSource& source)
    : Model(text(family.name, family.tasks.back()), config.json()),
      base_(config, family, layout, source),
      head_(add("lm_head", source.head())),
      wants_router_loss_(layout.experts.count > 0 && config.flag("output_router_logits")) {}

void CausalModel::visit_members(nn::MemberVisitor& visitor) {
  visitor.visit(base_.layout().base, base_);
  visit_layers(visitor);
}

Tensor CausalModel::logits_of(const Tensor& normalized) {
  const Tensor logits = (*head_)(normalized);
  const std::optional<double> cap = base_.layout().logit_cap;
  return cap ? tanh(logits / *cap) * *cap : logits;
}

Output CausalModel::forward(const Inputs& inputs) {
  if (inputs.start_positions.defined() || inputs.end_positions.defined())
    fail<ValueError>(architecture(), " takes labels, not start_positions or end_positions");
  const Tensor& labels = inputs.labels;
  if (labels.defined() && wants_router_loss_)
    fail<ValueError>(architecture(), ": frit lacks the load-balancing loss; set output_router_logits to false");
  const Tensor logits = logits_of(
      base_({inputs.input_ids, inputs.attention_mask, inputs.token_type_ids, inputs.position_ids}).last_hidden_state);
  if (!labels.defined()) return {.logits = logits};
  if (labels.shape() != inputs.input_ids.shape() || !is_integer(labels.dtype()))
    fail<ValueError>(architecture(), ": labels must be integers of the shape ", inputs.input_ids.shape(), ", not ",
                     labels.dtype(), " ", labels.shape());
  return {.loss = next_token_loss(logits, labels), .logits = logits};
}

}  // namespace frit::models
