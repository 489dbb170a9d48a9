#pragma once

#include "frit/ops/attention.hpp"
#include "graph/node.hpp"

namespace frit::ops {

// The weights [..., heads, queries, keys] that attention gives the values, after dropout, from ordinary operations.
Tensor attention_weights(const Tensor& query, const Tensor& key, const AttentionOptions& options);

// Whether the node is a pass of flash attention. Its inputs are in the order of `kernel::Attention`.
bool is_attention(const graph::Node& node, bool gradient);

}  // namespace frit::ops
