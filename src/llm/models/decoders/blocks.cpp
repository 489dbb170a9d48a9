#include "llm/models/decoders/blocks.hpp"

#include <numeric>

#include "core/text.hpp"

namespace frit::models {
namespace {

using Sizes = std::vector<std::int64_t>;

// A block that starts with several projections of its input. Any neighbours among them may be one layer.
class Projecting : public Block, public Layers {
 protected:
  // There is a name for each size, or one for all.
  Projecting(const std::vector<std::string_view>& names, Sizes sizes, std::int64_t inputs, bool has_biases,
             const std::string& path, LayerSource& source)
      : sizes_(std::move(sizes)) {
    std::vector<LayerSource::Projection> wanted;
    wanted.reserve(names.size());
    for (std::size_t i = 0; i < names.size(); ++i)
      wanted.push_back(
          {std::string(names[i]), names.size() == 1 ? std::reduce(sizes_.begin(), sizes_.end()) : sizes_[i]});
    for (auto& [projection, layer] : source.projections(path, wanted, inputs, has_biases))
      projections_.emplace_back(add(projection.name, std::move(layer)), projection.outputs);
  }

  // One result for each size. A layer that several ranks have split gives the same share of each.
  Tensors project(const Tensor& x) {
    Tensors results;
    for (const auto& [layer, outputs] : projections_) {
      Sizes cuts;
      for (std::int64_t cut = sizes_[results.size()]; cut < outputs; cut += sizes_[results.size() + cuts.size()])
        cuts.push_back(cut);
      const Tensor all = (*layer)(x);
      for (std::int64_t& cut : cuts) cut = cut * all.size(-1) / outputs;
      for (Tensor& part : cuts.empty() ? Tensors{all} : split_at(all, cuts, -1)) results.push_back(std::move(part));
    }
    return results;
  }

 private:
  Sizes sizes_;
  std::vector<std::pair<nn::AnyLayer*, std::int64_t>> projections_;
};

class Attention final : public Projecting {
 public:
  Attention(const DecoderLayout& layout, std::size_t number, const std::string& path, LayerSource& source)
      : Projecting(
            layout.names.query_key_value,
            {layout.heads * layout.head_size, layout.key_heads * layout.head_size, layout.key_heads * layout.head_size},
            layout.width, layout.biases.query_key_value, path, source),
        number_(number),
        own_(layout.layers[number]),
        head_size_(layout.head_size),
        has_rotary_(!layout.rotaries.empty()),
        score_cap_(layout.score_cap),
        output_(add(layout.names.attention_output,
                    source.linear(text(path, layout.names.attention_output), layout.heads * layout.head_size,
                                  layout.width, layout.biases.attention_output))) {
    if (layout.norms_heads) {
      query_norm_ = add("q_norm", source.norm(path + "q_norm", head_size_));
      key_norm_ = add("k_norm", source.norm(path + "k_norm", head_size_));
    }
    if (layout.dropouts.weights > 0) dropout_.emplace(layout.dropouts.weights);
  }

  void visit_members(nn::MemberVisitor& visitor) override {
    visit_layers(visitor);
    if (dropout_) visitor.visit("attn_dropout", *dropout_);
  }

  Tensor forward(const Tensor& x, const Inputs& inputs) override {
    static const detail::LayerContext plain;
    if (!inputs.context && has_rotary_)
      fail<ValueError>("a decoder's layer needs the `context` that its model passes to it");
    const detail::LayerContext& context = inputs.context ? *inputs.context : plain;
    Tensors parts = project(x);
    for (Tensor& part : parts) {
      Shape shape = part.shape();
      shape.back() /= head_size_;
      shape.push_back(head_size_);
      part = reshape(part, shape);
    }
    const auto turned = [&](nn::AnyLayer* norm, const Tensor& heads) {
      const Tensor normalized = apply_if_present(norm, heads);
      return context.rotations.empty() ? normalized : context.rotations[own_.rotary](normalized);
    };
    const Tensor query = turned(query_norm_, parts[0]);
    return (*output_)(flatten(attend(query, turned(key_norm_, parts[1]), parts[2], context), -2));
  }

 private:
  Tensor attend(const Tensor& query, const Tensor& key, const Tensor& value, const detail::LayerContext& context) {
    AttentionOptions options{.attn_mask = context.mask,
                             .dropout_p = dropout_ && dropout_->training() ? dropout_->p : 0,
                             .is_causal = true,
                             .scale = own_.score_scale,
                             .enable_gqa = query.size(-2) != key.size(-2),
                             .window = own_.window,
                             .softcap = score_cap_,
                             .sequence_ids = context.sequence_ids};
    if (context.cache != nullptr) return context.cache->attend(number_, query, key, value, options);
    if (options.window >= query.size(1)) options.window.reset();  // More kernels take attention without one.
    const auto by_head = [](const Tensor& heads) { return transpose(heads, 1, 2); };
    return by_head(scaled_dot_product_attention(by_head(query), by_head(key), by_head(value), options));
  }

  std::size_t number_;
  LayerLayout own_;
  std::int64_t head_size_;
  bool has_rotary_;
  std::optional<double> score_cap_;
  nn::AnyLayer *output_, *query_norm_ = nullptr, *key_norm_ = nullptr;
  std::optional<nn::Dropout> dropout_;
};

class Mlp final : public Projecting {
 public:
  Mlp(const DecoderLayout& layout, const std::string& path, LayerSource& source)
      : Projecting(layout.names.up, Sizes(layout.is_gated ? 2 : 1, layout.inner), layout.width, layout.biases.mlp, path,
                   source),
        activation_(layout.activation),
        down_(add(layout.names.down,
                  source.linear(text(path, layout.names.down), layout.inner, layout.width, layout.biases.mlp))) {}

  void visit_members(nn::MemberVisitor& visitor) override { visit_layers(visitor); }

  Tensor forward(const Tensor& x, const Inputs& /*inputs*/) override {
    const Tensors parts = project(x);
    const Tensor active = activation_(parts[0]);
    return (*down_)(parts.size() == 1 ? active : active * parts[1]);
  }

 private:
  Activation activation_;
  nn::AnyLayer* down_;
};

class DecoderLayer final : public Block, public Layers {
 public:
  DecoderLayer(const DecoderLayout& layout, std::size_t number, const std::string& path, LayerSource& source)
      : is_last_(number + 1 == layout.layers.size()) {
    const DecoderNames& names = layout.names;
    const auto norm = [&](std::string_view name) {
      return name.empty() ? nullptr : add(name, source.norm(text(path, name), layout.width));
    };
    const double dropout = layout.dropouts.residual;
    branches_[0] = {names.attention, norm(names.before_attention),
                    std::make_unique<Attention>(layout, number, text(path, names.attention, "."), source),
                    norm(names.after_attention), add_dropout("resid_attn_dropout", dropout)};
    branches_[1] = {"mlp", norm(names.before_mlp),
                    layout.layers[number].has_experts ? make_experts(layout, path + "mlp.", source)
                                                      : std::make_unique<Mlp>(layout, path + "mlp.", source),
                    norm(names.after_mlp), add_dropout("resid_mlp_dropout", dropout)};
  }

  void visit_members(nn::MemberVisitor& visitor) override {
    for (const Branch& branch : branches_) visitor.visit(branch.name, *branch.block);
    visit_layers(visitor);
  }

  Tensor forward(const Tensor& x, const Inputs& inputs) override {
    Tensor attended = branches_[0](x, inputs);
    if (!is_last_ || !inputs.context || inputs.context->last_mlp == nullptr) return branches_[1](attended, inputs);
    *inputs.context->last_mlp = [this](const Tensor& rows) { return branches_[1](rows, {}); };
    return attended;
  }

 private:
  // What is added to the residual stream, with the norms around it.
  struct Branch {
    std::string_view name;
    nn::AnyLayer* before = nullptr;
    std::unique_ptr<Block> block;
    nn::AnyLayer *after = nullptr, *dropout = nullptr;

    Tensor operator()(const Tensor& x, const Inputs& inputs) const {
      return x + apply_if_present(dropout, apply_if_present(after, (*block)((*before)(x), inputs)));
    }
  };

  std::array<Branch, 2> branches_;
  bool is_last_;
};

}  // namespace

std::unique_ptr<Block> make_decoder_layer(const DecoderLayout& layout, std::size_t number, const std::string& path,
                                          LayerSource& source) {
  return std::make_unique<DecoderLayer>(layout, number, path, source);
}

}  // namespace frit::models
