#pragma once

#include "llm/models/decoders/blocks.hpp"

namespace frit::models {

// The base model, without a head.
class DecoderModel final : public Model, public Layers {
 public:
  DecoderModel(const Config& config, const Family& family, DecoderLayout layout, LayerSource& source);

  Output forward(const Inputs& inputs) override;
  void visit_members(nn::MemberVisitor& visitor) override;
  [[nodiscard]] std::int64_t max_length() const override { return layout_.context; }

  [[nodiscard]] const DecoderLayout& layout() const { return layout_; }
  // The two parts of `forward`. Generation needs the second for only a few tokens.
  Tensor run_layers(const Tensor& ids, const Tensor& positions, std::shared_ptr<const detail::LayerContext> context);
  Tensor normalize(const Tensor& x) { return (*norm_)(x); }

 private:
  void check(const Inputs& inputs) const;

  DecoderLayout layout_;
  nn::AnyLayer *tokens_, *positions_ = nullptr, *dropout_, *norm_ = nullptr;
  Stack stack_;
};

// A decoder that predicts the next token.
class CausalModel final : public Model, public Layers {
 public:
  CausalModel(const Config& config, const Family& family, const DecoderLayout& layout, LayerSource& source);

  Output forward(const Inputs& inputs) override;
  void visit_members(nn::MemberVisitor& visitor) override;
  [[nodiscard]] std::int64_t max_length() const override { return base_.max_length(); }

  DecoderModel& base() { return base_; }
  Tensor logits_of(const Tensor& normalized);

 private:
  DecoderModel base_;
  nn::AnyLayer* head_;
  bool wants_router_loss_;
};

}  // namespace frit::models
