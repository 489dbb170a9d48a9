#pragma once

#include "frit/ops/attention.hpp"

namespace frit::ops {

// The weights [..., heads, queries, keys] that attention gives the values, after dropout, from ordinary operations.
Tensor attention_weights(const Tensor& query, const Tensor& key, const AttentionOptions& options);

}  // namespace frit::ops
