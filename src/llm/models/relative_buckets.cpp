#include "llm/models/relative_buckets.hpp"

#include <cmath>

#include "frit/ops/creation.hpp"
#include "frit/ops/elementwise.hpp"
#include "frit/ops/manipulation.hpp"

namespace frit::models {

// A GPU's logarithm could move an edge, so they are found here, in the float32 that transformers uses.
RelativeBuckets::RelativeBuckets(std::int64_t count, std::int64_t max_distance, bool is_bidirectional)
    : exact_(count / (is_bidirectional ? 4 : 2)), after_(is_bidirectional ? count / 2 : 0) {
  const std::int64_t wide = (is_bidirectional ? after_ : count) - exact_;
  const auto span = static_cast<float>(std::log(static_cast<double>(max_distance) / static_cast<double>(exact_)));
  for (std::int64_t distance = exact_; std::ssize(edges_) < wide - 1; ++distance) {
    const float share = std::log(static_cast<float>(distance) / static_cast<float>(exact_)) / span;
    edges_.resize(std::min(static_cast<std::int64_t>(share * static_cast<float>(wide)), wide - 1), distance);
  }
}

Tensor RelativeBuckets::operator()(std::int64_t first, std::int64_t queries, std::int64_t keys, Device device) const {
  const Tensor offsets = arange(keys, {int32, device}) - expand_dims(arange(queries, {int32, device}) + first, 1);
  const Tensor distances = after_ > 0 ? abs(offsets) : maximum(-offsets, 0);
  Tensor buckets = minimum(distances, exact_) + (offsets > 0).to(int32) * after_;
  for (const std::int64_t edge : edges_) buckets += (distances >= edge).to(int32);
  return buckets.to(int64);
}

}  // namespace frit::models
