#include "llm/models/decoders/layer_source.hpp"

#include "core/control_characters.hpp"
#include "core/text.hpp"
#include "frit/nn/normalization.hpp"
#include "frit/ops/creation.hpp"
#include "frit/runtime.hpp"
#include "kernel/backend.hpp"

namespace frit::models {
namespace {

using quant::QuantizedMatrix;

constexpr const char* head_name = "lm_head.weight";

class GemmaNorm final : public SimpleBlock {
 public:
  GemmaNorm(const Tensor& weight, double eps) : weight_(weight), eps_(eps) {}

  void visit_members(nn::MemberVisitor& visitor) override { visitor.visit("weight", weight_); }

 private:
  [[nodiscard]] Tensor compute(const Tensor& x) const override {
    const DType wide = result_type(x.dtype(), float32);
    return rms_norm(x.to(wide), {x.size(-1)}, Tensor(weight_).to(wide) + 1, eps_).to(x.dtype());
  }

  Parameter weight_;
  double eps_;
};

}  // namespace

Weight LayerSource::take(const std::string& name, const Shape& shape, bool is_transposed) {
  if (!stored_) return randn(shape, {options_.dtype, options_.device}) * options_.deviation;
  const auto found = stored_->makers.extract(name);
  if (!found) fail<FileError>(stored_->source, ": the weights lack ", name);
  Weight weight = found.mapped()();
  const auto* const tensor = std::get_if<Tensor>(&weight);
  const bool turns = is_transposed && tensor != nullptr;
  const Shape expected = turns ? Shape{shape[1], shape[0]} : shape;
  const Shape actual = std::visit([](const auto& either) { return Shape(either.shape()); }, weight);
  if (actual != expected)
    fail<FileError>(stored_->source, ": ", name, " has shape ", actual, ", and config.json asks for ", expected);
  if (tensor == nullptr) return weight;
  if (!is_floating(tensor->dtype()) || item_size(tensor->dtype()) == 1)
    fail<FileError>(stored_->source, ": ", name, " is ", tensor->dtype(), ", not a float of 16 bits or more");
  // Not every device has float64.
  const Tensor value = (tensor->dtype() == float64 ? tensor->to(options_.dtype) : *tensor).to(options_.device);
  return turns ? transpose(value) : value;
}

Tensor LayerSource::take_floats(const std::string& name, const Shape& shape) {
  const Weight weight = take(name, shape);
  const auto* const matrix = std::get_if<QuantizedMatrix>(&weight);
  return (matrix != nullptr ? quant::dequantize(matrix->to(options_.device)) : std::get<Tensor>(weight))
      .to(options_.dtype);
}

Weight LayerSource::placed(const Weight& weight, bool may_stay_narrow) const {
  const auto* const tensor = std::get_if<Tensor>(&weight);
  if (tensor == nullptr) return std::get<QuantizedMatrix>(weight).to(options_.device);
  const bool stays = may_stay_narrow && options_.is_for_serving && options_.dtype == float32 &&
                     kernel::capabilities(options_.device).mixes_matmul_dtypes;
  return stays ? *tensor : tensor->to(options_.dtype);
}

Weight LayerSource::quantized_if_asked(const Weight& weight) const {
  const auto* const tensor = std::get_if<Tensor>(&weight);
  if (tensor == nullptr || !options_.quantization) return weight;
  return quant::quantize(*tensor, *options_.quantization);
}

// Computing it now lets go of the stored form.
Tensor LayerSource::finished(const Tensor& x) const {
  if (!x.defined()) return x;
  Tensor dense = contiguous(x);
  if (stored_) eval(dense);
  return dense;
}

Weight LayerSource::finished(const Weight& weight) const {
  if (const auto* const tensor = std::get_if<Tensor>(&weight)) return finished(*tensor);
  if (stored_) eval();
  return weight;
}

Tensor LayerSource::vector(const std::string& name, std::int64_t size, double fresh_value) {
  return finished(stored_ ? take_floats(name, {size}) : full({size}, fresh_value, {options_.dtype, options_.device}));
}

LayerSource::Affine LayerSource::affine(const std::string& name, std::int64_t inputs, std::int64_t outputs,
                                        bool has_bias) {
  Affine result{placed(quantized_if_asked(take(name + ".weight", {outputs, inputs}, layout_.stores_transposed)), true)};
  if (has_bias) result.bias = vector(name + ".bias", outputs, 0);
  return result;
}

nn::Linear LayerSource::linear_on(const Parameter& weight) const {
  nn::Linear layer(1, 1, {.bias = false, .device = options_.device});
  layer.weight = weight;
  return layer;
}

nn::AnyLayer LayerSource::linear_of(const Affine& affine, bool is_transposed) const {
  const Tensor bias = finished(affine.bias);
  const auto* const tensor = std::get_if<Tensor>(&affine.weight);
  if (tensor == nullptr) return quant::QuantizedLinear(std::get<QuantizedMatrix>(finished(affine.weight)), bias);
  if (is_transposed && !options_.is_for_serving) return Conv1D(finished(transpose(*tensor)), bias);
  nn::Linear layer = linear_on(Parameter(finished(*tensor)));
  if (bias.defined()) layer.bias = Parameter(bias);
  return layer;
}

nn::Embedding LayerSource::embedding_of(const Tensor& table, std::optional<std::int64_t> padding) const {
  const Parameter weight(finished(table));
  nn::Embedding layer(1, 1, {.device = options_.device});
  layer.weight = weight;
  layer.options.padding_idx = padding;
  return layer;
}

nn::AnyLayer LayerSource::token_embedding(const std::string& name) {
  const Weight weight = finished(placed(take(name + ".weight", {layout_.vocabulary, layout_.width}), true));
  if (const auto* const matrix = std::get_if<QuantizedMatrix>(&weight)) {
    QuantizedEmbedding layer(*matrix, options_.dtype);
    quant::QuantizedLinear tied(*matrix);
    tied.codes = layer.table.codes;
    tied.scales = layer.table.scales;
    tied.zero_points = layer.table.zero_points;
    tied_head_.emplace(std::move(tied));
    return layer;
  }
  nn::Embedding layer = embedding_of(std::get<Tensor>(weight), layout_.padding_id);
  tied_head_.emplace(linear_on(layer.weight));
  return layer;
}

nn::AnyLayer LayerSource::position_embedding(const std::string& name) {
  return embedding_of(take_floats(name + ".weight", {layout_.context, layout_.width}), {});
}

nn::AnyLayer LayerSource::head() {
  if (layout_.ties_head && tied_head_ && !(stored_ && stored_->makers.contains(head_name)))
    return std::move(*tied_head_);
  return linear_of({placed(take(head_name, {layout_.vocabulary, layout_.width}), true)}, false);
}

nn::AnyLayer LayerSource::norm(const std::string& name, std::int64_t size) {
  const Tensor weight = vector(name + ".weight", size, layout_.norm == Norm::Gemma ? 0 : 1);
  if (layout_.norm == Norm::Gemma) return GemmaNorm(weight, layout_.norm_eps);
  if (layout_.norm == Norm::Rms) {
    nn::RMSNorm layer(size, {.eps = layout_.norm_eps, .elementwise_affine = false});
    layer.weight = Parameter(weight);
    return layer;
  }
  const Tensor bias = vector(name + ".bias", size, 0);
  nn::LayerNorm layer(size, {.eps = layout_.norm_eps, .device = options_.device});
  layer.weight = Parameter(weight);
  layer.bias = Parameter(bias);
  return layer;
}

nn::AnyLayer LayerSource::linear(const std::string& name, std::int64_t inputs, std::int64_t outputs, bool has_bias) {
  return linear_of(affine(name, inputs, outputs, has_bias), layout_.stores_transposed);
}

// Appends the rows of `next` to `first`, if they are alike.
bool LayerSource::join(Affine& first, const Affine& next) {
  if (first.weight.index() != next.weight.index()) return false;
  if (const auto* const matrix = std::get_if<QuantizedMatrix>(&first.weight)) {
    const auto& second = std::get<QuantizedMatrix>(next.weight);
    if (matrix->scheme() != second.scheme() || matrix->shape()[0] % 16 != 0) return false;
    first.weight = quant::concat_rows({*matrix, second});
  } else {
    first.weight = concat({std::get<Tensor>(first.weight), std::get<Tensor>(next.weight)});
  }
  if (first.bias.defined()) first.bias = concat({first.bias, next.bias});
  return true;
}

std::vector<LayerSource::Projected> LayerSource::projections(const std::string& path,
                                                             const std::vector<Projection>& wanted, std::int64_t inputs,
                                                             bool has_biases) {
  std::vector<std::pair<Projection, Affine>> parts;
  for (const Projection& projection : wanted) {
    Affine next = affine(path + projection.name, inputs, projection.outputs, has_biases);
    if (options_.is_for_serving && !parts.empty() && join(parts.back().second, next)) {
      parts.back().first.outputs += projection.outputs;
    } else {
      parts.emplace_back(projection, std::move(next));
    }
  }
  std::vector<Projected> layers;
  layers.reserve(parts.size());
  for (const auto& [projection, part] : parts)
    layers.push_back({projection, linear_of(part, layout_.stores_transposed)});
  return layers;
}

nn::AnyLayer LayerSource::router(const std::string& name) {
  return linear_on(Parameter(finished(take_floats(name + ".weight", {layout_.experts.count, layout_.width}))));
}

Weight LayerSource::experts(const std::string& path, const std::vector<std::string_view>& names, std::int64_t inputs,
                            std::int64_t outputs) {
  const Shape shape{layout_.experts.count, std::ssize(names) * outputs, inputs};
  if (!stored_) return take(path, shape);
  const std::string source = stored_->source;
  Tensors floats;
  std::vector<QuantizedMatrix> matrices;
  for (std::int64_t expert = 0; expert < layout_.experts.count; ++expert) {
    for (const std::string_view projection : names) {
      const std::string name = text(path, expert, ".", projection, ".weight");
      if (!layout_.experts.are_quantized) {
        floats.push_back(take_floats(name, {outputs, inputs}));
        continue;
      }
      const Weight weight = placed(quantized_if_asked(take(name, {outputs, inputs})), false);
      const auto* const matrix = std::get_if<QuantizedMatrix>(&weight);
      if (matrix == nullptr || (!matrices.empty() && matrix->scheme() != matrices.front().scheme()))
        fail<FileError>(source, ": ", name, " is not quantized like the other experts");
      matrices.push_back(*matrix);
    }
  }
  return finished(floats.empty() ? Weight(quant::concat_rows(matrices)) : Weight(reshape(concat(floats), shape)));
}

void LayerSource::check_all_are_used(std::string_view architecture) const {
  if (!stored_) return;
  for (const auto& [name, maker] : stored_->makers) {
    if (name != head_name)
      fail<FileError>(stored_->source, ": the weights have ", without_controls(name), ", for which ", architecture,
                      " has no place");
  }
}

}  // namespace frit::models
