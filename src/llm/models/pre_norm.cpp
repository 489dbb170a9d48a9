#include "llm/models/pre_norm.hpp"

#include <cmath>
#include <limits>

#include "core/text.hpp"
#include "frit/nn/normalization.hpp"
#include "frit/ops/attention.hpp"
#include "frit/ops/creation.hpp"
#include "frit/ops/indexing.hpp"
#include "frit/ops/matmul.hpp"
#include "frit/ops/reduction.hpp"
#include "kernel/backend.hpp"

namespace frit::models {
namespace {

constexpr double lowest = -std::numeric_limits<double>::infinity();

nn::AnyLayer norm_for(const PreNormLayout& layout) {
  if (layout.has_rms_norms) return nn::RMSNorm(layout.width, {layout.norm_eps});
  return nn::LayerNorm(layout.width, {layout.norm_eps});
}

Tensor masked(const Tensor& scores, const Tensor& mask) {
  if (!mask.defined()) return scores;
  return mask.dtype() == bool_ ? where(mask, scores, lowest) : scores + mask;
}

// Float32 [..., 1, rows], of a vector [..., 1, size] and each of `rows`. The kernels of attention, and a GPU's for
// batched matmuls, work on tiles of many queries, so a step does not use them.
Tensor dot_products(const Tensor& vector, const Tensor& rows) {
  const Tensor left = vector.to(float32), right = rows.to(float32);
  if (kernel::capabilities(rows.device()).has_costly_launches || rows.dtype() != float32)
    return expand_dims(sum(left * right, -1), 2);
  return matmul(left, transpose(right));
}

// One of a layer's attention branches, with its norm.
class Attention {
 public:
  Attention(const PreNormLayout& layout, const AttentionNames& names)
      : names_(names),
        head_size_(layout.head_size),
        scale_(layout.scales_scores ? 1 / std::sqrt(layout.head_size) : 1),
        norm_(norm_for(layout)),
        query_(layout.width, layout.heads * head_size_, {layout.has_query_bias}),
        key_(layout.width, layout.heads * head_size_, {layout.has_key_bias}),
        value_(layout.width, layout.heads * head_size_, {layout.has_query_bias}),
        output_(layout.heads * head_size_, layout.width, {layout.has_other_biases}) {}

  void visit_members(nn::MemberVisitor& visitor) {
    visitor.visit(names_.query, query_);
    visitor.visit(names_.key, key_);
    visitor.visit(names_.value, value_);
    visitor.visit(names_.output, output_);
    visitor.visit(names_.norm, norm_);
  }

  // Attends to `encoded` if that is defined, and otherwise to `x`.
  Tensor attend(const Tensor& x, const Tensor& encoded, AttentionOptions options) {
    const Tensor normal = norm_(x), source = encoded.defined() ? encoded : normal;
    const Tensor query = heads_of(query_(normal)), key = heads_of(key_(source)), value = heads_of(value_(source));
    options.scale = scale_;
    return output_(flatten(transpose(scaled_dot_product_attention(query, key, value, options), 1, 2), 2, 3));
  }

  Tensor attend_to_past(const Tensor& x, const Tensor& mask, DecoderCache::Attended& past, const DecoderCache& cache) {
    const Tensor normal = norm_(x);
    const Tensor query = heads_of(query_(normal)), key = heads_of(key_(normal)), value = heads_of(value_(normal));
    if (!past.keys.defined()) {
      const TensorOptions place{key.dtype(), key.device()};
      past = {zeros({key.size(0), key.size(1), cache.capacity, head_size_}, place),
              zeros({key.size(0), key.size(1), head_size_, cache.capacity}, place)};
    }
    // A slice's alignment would be part of the plan's key.
    const auto write = [&](Tensor& all, std::int64_t axis, const Tensor& one) {
      all = scatter(all, axis, full(one.shape(), cache.position, {int64, x.device()}), one);
    };
    write(past.keys, 2, key);
    write(past.values, 3, transpose(value));
    const Tensor is_written = arange(cache.capacity, {int32, x.device()}) <= cache.position;
    return mix(masked(masked(scores_of(query, past), mask), is_written), past);
  }

  Tensor attend_to_encoded(const Tensor& x, const Inputs& inputs, DecoderCache::Attended& kept) {
    if (!kept.keys.defined()) {
      kept = {contiguous(heads_of(key_(inputs.encoder_hidden_states))),
              contiguous(transpose(heads_of(value_(inputs.encoder_hidden_states))))};
    }
    return mix(masked(scores_of(heads_of(query_(norm_(x))), kept), inputs.encoder_attention_mask), kept);
  }

 private:
  [[nodiscard]] Tensor heads_of(const Tensor& all) const {
    return transpose(reshape(all, {all.size(0), all.size(1), all.size(2) / head_size_, head_size_}), 1, 2);
  }

  [[nodiscard]] Tensor scores_of(const Tensor& query, const DecoderCache::Attended& cached) const {
    return dot_products(query, cached.keys) * scale_;
  }
  Tensor mix(const Tensor& scores, const DecoderCache::Attended& cached) {
    // With `softmax`, the planner would recognise attention, and use its kernel.
    const Tensor weights = exp(scores - max(scores, -1, {.keepdims = true}));
    const Tensor mixed = dot_products(weights, cached.values) / sum(weights, -1, {.keepdims = true});
    return output_(reshape(mixed.to(cached.values.dtype()), {scores.size(0), 1, -1}));
  }

  AttentionNames names_;
  std::int64_t head_size_;
  double scale_;
  nn::AnyLayer norm_;
  nn::Linear query_, key_, value_, output_;
};

class Layer final : public Block {
 public:
  explicit Layer(const PreNormLayout& layout)
      : layout_(layout),
        attention_(layout, layout.attention),
        norm_(norm_for(layout)),
        up_(layout.width, layout.feed_forward, {layout.has_other_biases}),
        down_(layout.feed_forward, layout.width, {layout.has_other_biases}),
        dropout_(layout.dropout),
        attention_dropout_(layout.attention_dropout),
        activation_dropout_(layout.activation_dropout) {
    if (!layout.cross_attention.query.empty()) cross_attention_.emplace(layout, layout.cross_attention);
    if (!layout.mlp.gate.empty())
      gate_.emplace(layout.width, layout.feed_forward, nn::LinearOptions{layout.has_other_biases});
    if (!layout.has_layer_scale) return;
    attention_scale_ = Parameter(ones({layout.width}));
    mlp_scale_ = Parameter(ones({layout.width}));
  }

  void visit_members(nn::MemberVisitor& visitor) override {
    attention_.visit_members(visitor);
    if (cross_attention_) cross_attention_->visit_members(visitor);
    if (gate_) visitor.visit(layout_.mlp.gate, *gate_);
    visitor.visit(layout_.mlp.up, up_);
    visitor.visit(layout_.mlp.down, down_);
    visitor.visit(layout_.mlp.norm, norm_);
    if (layout_.has_layer_scale)
      visitor.visit_all("layer_scale1.lambda1, layer_scale2.lambda1", attention_scale_, mlp_scale_);
    visitor.visit_all("dropout, attention_dropout, activation_dropout", dropout_, attention_dropout_,
                      activation_dropout_);
  }

  Tensor forward(const Tensor& x, const Inputs& inputs) override {
    const double dropped = attention_dropout_.training() ? attention_dropout_.p : 0;
    Tensor hidden =
        x + branch(attention_.attend(x, {}, {inputs.attention_mask, dropped, layout_.is_causal}), attention_scale_);
    if (cross_attention_) {
      if (!inputs.encoder_hidden_states.defined()) fail<ValueError>("a decoder needs encoder_hidden_states");
      hidden += dropout_(
          cross_attention_->attend(hidden, inputs.encoder_hidden_states, {inputs.encoder_attention_mask, dropped}));
    }
    return hidden + feed_forward(hidden);
  }

  Tensor step(const Tensor& x, const Inputs& inputs, DecoderCache::Layer& kept, const DecoderCache& cache) {
    Tensor hidden = x + attention_.attend_to_past(x, inputs.attention_mask, kept.own, cache);
    if (cross_attention_) hidden += cross_attention_->attend_to_encoded(hidden, inputs, kept.encoded);
    return hidden + feed_forward(hidden);
  }

 private:
  Tensor feed_forward(const Tensor& x) {
    const Tensor normal = norm_(x);
    const Tensor first = layout_.activation(gate_ ? (*gate_)(normal) : up_(normal));
    return branch(down_(activation_dropout_(gate_ ? first * up_(normal) : first)), mlp_scale_);
  }

  Tensor branch(const Tensor& x, const Parameter& scale) {
    Tensor scaled = dropout_(scale.defined() ? x * scale : x);
    if (layout_.drop_path == 0 || !training()) return scaled;
    return scaled * dropout(ones({x.size(0), 1, 1}, {x.dtype(), x.device()}), layout_.drop_path);
  }

  PreNormLayout layout_;
  Attention attention_;
  std::optional<Attention> cross_attention_;
  nn::AnyLayer norm_;
  std::optional<nn::Linear> gate_;
  nn::Linear up_, down_;
  Parameter attention_scale_, mlp_scale_;
  nn::Dropout dropout_, attention_dropout_, activation_dropout_;
};

}  // namespace

Stack pre_norm_layers(const PreNormLayout& layout, std::int64_t count) {
  Stack layers;
  for (std::int64_t i = 0; i < count; ++i) layers.blocks.push_back(std::make_unique<Layer>(layout));
  return layers;
}

Tensor run_layers(Stack& layers, const Tensor& x, const Inputs& inputs, DecoderCache* cache) {
  if (cache == nullptr) return layers(x, inputs);
  cache->layers.resize(layers.blocks.size());
  Tensor hidden = x;
  for (std::size_t i = 0; i < layers.blocks.size(); ++i)
    hidden = dynamic_cast<Layer&>(*layers.blocks[i]).step(hidden, inputs, cache->layers[i], *cache);
  return hidden;
}

Tensor key_mask(const Tensor& attention_mask) {
  return attention_mask.defined() ? (attention_mask != 0)[{Slice{}, newaxis, newaxis}] : Tensor();
}

void check_tokens(const Model& model, const Tensor& ids, const Tensor& mask, std::string_view prefix) {
  if (!ids.defined()) fail<ValueError>(model.architecture(), " needs ", prefix, "input_ids");
  if (ids.ndim() != 2 || ids.size(1) == 0 || ids.size(1) > model.max_length()) {
    fail<ValueError>(model.architecture(), ": ", prefix, "input_ids must be [batch, length] with 1 to ",
                     model.max_length(), " tokens, not ", ids.shape());
  }
  if (mask.defined() && mask.shape() != ids.shape()) {
    fail<ValueError>(model.architecture(), ": ", prefix, "attention_mask is ", mask.shape(), ", and ", prefix,
                     "input_ids is ", ids.shape());
  }
}

}  // namespace frit::models
