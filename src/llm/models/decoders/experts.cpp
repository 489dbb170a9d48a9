// A mixture of experts. Each token has a row for each of its experts, and the rows are sorted by expert.
#include "frit/autocast.hpp"
#include "frit/ops/creation.hpp"
#include "frit/ops/indexing.hpp"
#include "frit/ops/matmul.hpp"
#include "frit/ops/reduction.hpp"
#include "frit/ops/sorting.hpp"
#include "llm/models/decoders/blocks.hpp"

namespace frit::models {
namespace {

using quant::QuantizedMatrix;

// One matrix for each expert.
class ExpertMatrices {
 public:
  ExpertMatrices(const Weight& weight, const ExpertsLayout& layout) : count_(layout.count) {
    if (const auto* const matrix = std::get_if<QuantizedMatrix>(&weight)) {
      quantized_.emplace(*matrix);
    } else if (layout.are_quantized) {  // A model that `build` makes gets its weights later.
      const TensorOptions words{int32, Device()};
      quantized_.emplace(
          QuantizedMatrix({1, 1}, {}, zeros({1, 8, 16}, words), zeros({1, 1, 16}, {bfloat16, Device()})));
    } else {
      floats_ = Parameter(std::get<Tensor>(weight));
    }
  }

  void visit(nn::MemberVisitor& visitor, std::string_view name) {
    quantized_ ? visitor.visit(name, *quantized_) : visitor.visit(name, floats_);
  }

  [[nodiscard]] bool is_quantized() const { return quantized_.has_value(); }

  // For rows that are sorted by expert.
  [[nodiscard]] Tensor times_groups(const Tensor& rows, const Tensor& sizes) const {
    if (!quantized_) return grouped_matmul(rows, transpose(floats_), sizes);
    const Tensor expanded = quant::dequantize(quantized_->weight()).to(autocast_dtype().value_or(rows.dtype()));
    return grouped_matmul(rows, transpose(reshape(expanded, {count_, -1, rows.size(1)})), sizes);
  }

  // Row i times the quantized matrix of `experts[i]`. It reads no other expert.
  [[nodiscard]] Tensor times_each(const Tensor& rows, const Tensor& experts) const {
    const QuantizedMatrix all = quantized_.value().weight();  // NOLINT(bugprone-unchecked-optional-access)
    Tensors results;
    for (std::int64_t i = 0; i < rows.size(0); ++i) {
      const auto of_expert = [&](const Tensor& part) {
        if (!part.defined()) return part;
        return reshape(take(reshape(part, {count_, -1}), experts[Slice{i, i + 1}], 0),
                       {-1, part.size(1), part.size(2)});
      };
      const QuantizedMatrix own({all.shape()[0] / count_, all.shape()[1]}, all.scheme(), of_expert(all.codes()),
                                of_expert(all.scales()), of_expert(all.zero_points()));
      results.push_back(quant::linear(rows[Slice{i, i + 1}], own));
    }
    return concat(results);
  }

 private:
  std::int64_t count_;
  Parameter floats_;
  std::optional<quant::QuantizedLinear> quantized_;
};

class Experts final : public Block, public Layers {
 public:
  Experts(const DecoderLayout& layout, const std::string& path, LayerSource& source)
      : layout_(layout.experts),
        activation_(layout.activation),
        router_(add("gate", source.router(path + "gate"))),
        up_(source.experts(path + "experts.", {"gate_proj", "up_proj"}, layout.width, layout_.inner), layout_),
        down_(source.experts(path + "experts.", {"down_proj"}, layout_.inner, layout.width), layout_) {}

  void visit_members(nn::MemberVisitor& visitor) override {
    visit_layers(visitor);
    up_.visit(visitor, "experts.gate_up_proj");
    down_.visit(visitor, "experts.down_proj");
  }

  Tensor forward(const Tensor& x, const Inputs& /*inputs*/) override {
    Tensor tokens = reshape(x, {-1, x.size(-1)});
    if (training() && layout_.jitter > 0)
      tokens = tokens * (rand(tokens.shape(), {x.dtype(), x.device()}) * (2 * layout_.jitter) + (1 - layout_.jitter));
    const Tensor scores = (*router_)(tokens);
    auto [weights, experts] = topk(softmax(scores.to(result_type(scores.dtype(), float32)), -1), layout_.chosen);
    if (layout_.normalizes) weights = weights / sum(weights, -1, {.keepdims = true});
    const Tensor results = reshape(run(tokens, flatten(experts)), {tokens.size(0), layout_.chosen, -1});
    return reshape(sum(results * expand_dims(weights, -1), 1).to(results.dtype()), x.shape());
  }

 private:
  [[nodiscard]] Tensor gated(const Tensor& both) const {
    const Tensors halves = split(both, 2, 1);
    return activation_(halves[0]) * halves[1];
  }

  // A row for each of `experts`, which has each token's choices in turn.
  [[nodiscard]] Tensor run(const Tensor& tokens, const Tensor& experts) const {
    const TensorOptions indices{int64, tokens.device()};
    // There is no grouped matmul of quantized weights, and expanding all experts is too much work for a few rows.
    if (up_.is_quantized() && experts.numel() <= layout_.count) {
      const Tensor rows = take(tokens, floor_divide(arange(experts.numel(), indices), layout_.chosen), 0);
      return down_.times_each(gated(up_.times_each(rows, experts)), experts);
    }
    const Tensor order = argsort(experts);
    const Tensor sizes = sum(expand_dims(arange(layout_.count, indices), 1) == experts, 1);
    const Tensor rows = take(tokens, floor_divide(order, layout_.chosen), 0);
    return take(down_.times_groups(gated(up_.times_groups(rows, sizes)), sizes), argsort(order), 0);
  }

  ExpertsLayout layout_;
  Activation activation_;
  nn::AnyLayer* router_;
  ExpertMatrices up_, down_;
};

}  // namespace

std::unique_ptr<Block> make_experts(const DecoderLayout& layout, const std::string& path, LayerSource& source) {
  return std::make_unique<Experts>(layout, path, source);
}

}  // namespace frit::models
