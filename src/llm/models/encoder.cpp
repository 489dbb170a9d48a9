#include "llm/models/encoder.hpp"

#include <limits>

#include "core/text.hpp"
#include "frit/nn/normalization.hpp"
#include "frit/ops/attention.hpp"
#include "frit/ops/creation.hpp"
#include "frit/ops/reduction.hpp"
#include "llm/models/relative_buckets.hpp"

namespace frit::models {
namespace {

constexpr std::int64_t relative_buckets = 32;

class Embeddings final : public Block {
 public:
  explicit Embeddings(const EncoderLayout& layout)
      : padding_position_(layout.counts_positions_from_padding ? std::optional(layout.padding_id) : std::nullopt),
        words_(layout.vocabulary, layout.width, {layout.padding_id}),
        positions_(layout.positions, layout.width, {padding_position_}),
        norm_(layout.width, {layout.norm_eps}),
        dropout_(layout.dropout) {
    if (layout.token_types > 0) types_.emplace(layout.token_types, layout.width);
  }

  void visit_members(nn::MemberVisitor& visitor) override {
    visitor.visit_all("word_embeddings, position_embeddings", words_, positions_);
    if (types_) visitor.visit("token_type_embeddings", *types_);
    visitor.visit_all("LayerNorm, dropout", norm_, dropout_);
  }

  Tensor forward(const Tensor& ids, const Inputs& inputs) override {
    Tensor x = words_(ids);
    if (types_) x += (*types_)(inputs.token_type_ids.defined() ? inputs.token_type_ids : zeros_like(ids));
    x += positions_(inputs.position_ids.defined() ? inputs.position_ids : positions_of(ids));
    return dropout_(norm_(x));
  }

 private:
  [[nodiscard]] Tensor positions_of(const Tensor& ids) const {
    if (!padding_position_) return arange(ids.size(-1), {int64, ids.device()});
    const Tensor is_token = (ids != *padding_position_).to(int64);
    return cumsum(is_token, -1) * is_token + *padding_position_;
  }

  std::optional<std::int64_t> padding_position_;
  nn::Embedding words_, positions_;
  std::optional<nn::Embedding> types_;
  nn::LayerNorm norm_;
  nn::Dropout dropout_;
};

// Its `attention_mask` is that of `scaled_dot_product_attention`.
class Layer final : public Block {
 public:
  explicit Layer(const EncoderLayout& layout)
      : names_(layout.names),
        head_size_(layout.width / layout.heads),
        activation_(layout.activation),
        query_(layout.width, layout.width),
        key_(layout.width, layout.width),
        value_(layout.width, layout.width),
        attention_output_(layout.width, layout.width),
        up_(layout.width, layout.feed_forward),
        down_(layout.feed_forward, layout.width),
        attention_norm_(layout.width, {layout.norm_eps}),
        output_norm_(layout.width, {layout.norm_eps}),
        weights_dropout_(layout.attention_dropout),
        output_dropout_(layout.dropout) {
    if (!names_.attention_dropout.empty()) attention_dropout_.emplace(layout.dropout);
  }

  void visit_members(nn::MemberVisitor& visitor) override {
    visitor.visit(names_.query, query_);
    visitor.visit(names_.key, key_);
    visitor.visit(names_.value, value_);
    visitor.visit(names_.weights_dropout, weights_dropout_);
    visitor.visit(names_.attention_output, attention_output_);
    visitor.visit(names_.attention_norm, attention_norm_);
    if (attention_dropout_) visitor.visit(names_.attention_dropout, *attention_dropout_);
    visitor.visit(names_.up, up_);
    visitor.visit(names_.down, down_);
    visitor.visit(names_.output_norm, output_norm_);
    visitor.visit(names_.output_dropout, output_dropout_);
  }

  Tensor forward(const Tensor& x, const Inputs& inputs) override {
    Tensor attended = attention_output_(attend(x, inputs.attention_mask));
    if (attention_dropout_) attended = (*attention_dropout_)(attended);
    const Tensor hidden = attention_norm_(attended + x);
    return output_norm_(output_dropout_(down_(activation_(up_(hidden)))) + hidden);
  }

 private:
  Tensor attend(const Tensor& x, const Tensor& mask) {
    const auto heads_of = [&](nn::Linear& projection) {
      const Tensor all = projection(x);
      return transpose(reshape(all, {x.size(0), x.size(1), all.size(-1) / head_size_, head_size_}), 1, 2);
    };
    const Tensor query = heads_of(query_), key = heads_of(key_), value = heads_of(value_);
    const double dropout = weights_dropout_.training() ? weights_dropout_.p : 0;
    return flatten(transpose(scaled_dot_product_attention(query, key, value, {mask, dropout}), 1, 2), 2, 3);
  }

  EncoderLayerNames names_;
  std::int64_t head_size_;
  Activation activation_;
  nn::Linear query_, key_, value_, attention_output_, up_, down_;
  nn::LayerNorm attention_norm_, output_norm_;
  nn::Dropout weights_dropout_, output_dropout_;
  std::optional<nn::Dropout> attention_dropout_;
};

}  // namespace

Encoder::Encoder(const Config& config, const Family& family, const EncoderLayout& layout)
    : Model(text(family.name, base_task), config.json()),
      layout_(layout),
      embeddings_(std::make_unique<Embeddings>(layout)) {
  for (std::int64_t i = 0; i < layout.layers; ++i) layers_.blocks.push_back(std::make_unique<Layer>(layout));
  if (layout.has_relative_bias) {
    const char* const name = "relative_attention_num_buckets";
    if (config.integer(name, relative_buckets) != relative_buckets) config.refuse(name);
    relative_bias_.emplace(relative_buckets, layout.heads);
  }
  if (layout.has_pooler) pooler_.emplace(layout.width, layout.width);
}

void Encoder::visit_members(nn::MemberVisitor& visitor) {
  visitor.visit("embeddings", *embeddings_);
  visitor.visit(layout_.stack, layers_);
  if (relative_bias_) visitor.visit("encoder.relative_attention_bias", *relative_bias_);
  if (pooler_) visitor.visit("pooler.dense", *pooler_);
}

std::int64_t Encoder::max_length() const {
  return layout_.positions - (layout_.counts_positions_from_padding ? layout_.padding_id + 1 : 0);
}

void Encoder::check(const Inputs& inputs) const {
  const Tensor& ids = inputs.input_ids;
  if (!ids.defined()) fail<ValueError>(architecture(), " needs input_ids");
  if (ids.ndim() != 2 || ids.size(1) == 0)
    fail<ValueError>(architecture(), ": input_ids must be [batch, length] with at least one token, not ", ids.shape());
  if (!inputs.position_ids.defined() && ids.size(1) > max_length())
    fail<ValueError>(architecture(), ": rows of ", ids.size(1), " tokens are longer than the model's ", max_length(),
                     "; turn on the tokenizer's truncation");
  if (inputs.attention_mask.defined() && inputs.attention_mask.shape() != ids.shape())
    fail<ValueError>(architecture(), ": attention_mask is ", inputs.attention_mask.shape(), ", and input_ids is ",
                     ids.shape());
  if (inputs.labels.defined() || inputs.start_positions.defined() || inputs.end_positions.defined())
    fail<ValueError>(architecture(), " has no head, so it takes no labels; load it with another `architecture`");
}

Output Encoder::forward(const Inputs& inputs) {
  check(inputs);
  const Tensor& ids = inputs.input_ids;
  Tensor x = (*embeddings_)(ids, {.token_type_ids = inputs.token_type_ids, .position_ids = inputs.position_ids});
  Tensor mask;
  if (inputs.attention_mask.defined()) mask = reshape(inputs.attention_mask != 0, {ids.size(0), 1, 1, ids.size(1)});
  if (relative_bias_) {
    const RelativeBuckets buckets(relative_buckets, 128, true);
    const Tensor by_head = (*relative_bias_)(buckets(0, ids.size(1), ids.size(1), ids.device()));
    const Tensor bias = transpose(transpose(by_head, 0, 2), 1, 2);
    mask = mask.defined() ? where(mask, bias, -std::numeric_limits<double>::infinity()) : bias;
  }
  x = layers_(x, {.attention_mask = mask});
  return {.last_hidden_state = x, .pooler_output = pooler_ ? tanh((*pooler_)(x[{Slice{}, 0}])) : Tensor()};
}

}  // namespace frit::models
