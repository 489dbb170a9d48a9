#include "frit/nn/layers.hpp"

#include <cmath>

#include "core/shape.hpp"
#include "core/text.hpp"
#include "frit/ops/creation.hpp"

namespace frit::nn {
namespace {

// PyTorch's default for weights and biases alike: uniform within 1 / sqrt(fan in).
Parameter by_fan_in(const Shape& shape, std::int64_t fan_in, const TensorOptions& options) {
  const double bound = fan_in > 0 ? 1 / std::sqrt(static_cast<double>(fan_in)) : 0;
  return Parameter(uniform(shape, -bound, bound, options));
}

}  // namespace

Linear::Linear(std::int64_t in_features, std::int64_t out_features, const LinearOptions& options) {
  check_shape("Linear", {out_features, in_features});
  weight = by_fan_in({out_features, in_features}, in_features, {options.dtype, options.device});
  if (options.bias) bias = by_fan_in({out_features}, in_features, {options.dtype, options.device});
}

Embedding::Embedding(std::int64_t num_embeddings, std::int64_t embedding_dim, const EmbeddingLayerOptions& given)
    : options{given.padding_idx} {
  check_shape("Embedding", {num_embeddings, embedding_dim});
  if (given.padding_idx && (*given.padding_idx < -num_embeddings || *given.padding_idx >= num_embeddings))
    fail<IndexError>("Embedding: padding_idx ", *given.padding_idx, " is out of range for ", num_embeddings, " rows");
  Tensor rows = randn({num_embeddings, embedding_dim}, {given.dtype, given.device});
  if (given.padding_idx) rows.set(*given.padding_idx, 0);
  weight = Parameter(rows);
}

LayerNorm::LayerNorm(const Shape& shape, const LayerNormOptions& options) : normalized_shape(shape), eps(options.eps) {
  check_shape("LayerNorm", shape);
  if (options.elementwise_affine) weight = Parameter(ones(shape, {options.dtype, options.device}));
  if (options.elementwise_affine && options.bias) bias = Parameter(zeros(shape, {options.dtype, options.device}));
}

RMSNorm::RMSNorm(const Shape& shape, const RMSNormOptions& options) : normalized_shape(shape), eps(options.eps) {
  check_shape("RMSNorm", shape);
  if (options.elementwise_affine) weight = Parameter(ones(shape, {options.dtype, options.device}));
}

Conv2d::Conv2d(std::int64_t in_channels, std::int64_t out_channels, Size2d kernel_size, const Conv2dLayerOptions& given)
    : options{given.stride, given.padding, given.dilation, given.groups} {
  if (given.groups < 1 || in_channels % given.groups != 0 || out_channels % given.groups != 0) {
    fail<ValueError>("Conv2d: ", given.groups, " groups do not divide ", in_channels, " and ", out_channels,
                     " channels");
  }
  const Shape shape{out_channels, in_channels / given.groups, kernel_size.height, kernel_size.width};
  check_shape("Conv2d", shape);
  const std::int64_t fan_in = shape[1] * shape[2] * shape[3];
  weight = by_fan_in(shape, fan_in, {given.dtype, given.device});
  if (given.bias) bias = by_fan_in({out_channels}, fan_in, {given.dtype, given.device});
}

Dropout::Dropout(double probability) : p(probability) {
  if (std::isnan(p) || p < 0 || p > 1) fail<ValueError>("Dropout: the probability ", p, " is not between 0 and 1");
}

}  // namespace frit::nn
