#include "frit/nn/layers.hpp"

#include <cmath>

#include "core/shape.hpp"
#include "core/text.hpp"
#include "frit/ops/creation.hpp"
#include "nn/fan_in.hpp"

namespace frit::nn {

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

Dropout::Dropout(double probability) : p(probability) {
  if (std::isnan(p) || p < 0 || p > 1) fail<ValueError>("Dropout: the probability ", p, " is not between 0 and 1");
}

}  // namespace frit::nn
