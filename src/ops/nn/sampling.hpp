#pragma once

#include <cstdint>
#include <span>

#include "frit/tensor.hpp"

// Choosing tokens on the device. It is exported for frit::llm, and is no part of the public API.
namespace frit::ops {

// How one row's token is drawn. The filters apply in this order, as in transformers, and keep ties at their thresholds.
struct Sampling {
  double temperature = 1;  // At 0, the first of the highest logits is taken.
  std::int64_t top_k = 0;  // 0 keeps all.
  double top_p = 1;
  double min_p = 0;
  std::uint64_t seed = 0;
  std::uint64_t counter = 0;  // Each draw with one seed needs its own, such as the token's position.
};

// The settings of all rows, as one int32 tensor whose shape depends only on their number.
FRIT_API Tensor pack_sampling(std::span<const Sampling> rows, Device device);

// The int32 token of each row of floating `logits` [rows, vocabulary], or -1 for a row with NaN, +inf or nothing but
// -inf. It depends only on the row's logits and settings, and one plan serves all settings.
FRIT_API Tensor sample_tokens(const Tensor& logits, const Tensor& settings);

}  // namespace frit::ops
