#pragma once

#include <array>
#include <cstdint>
#include <utility>

#include "frit/ops/attention.hpp"

namespace frit::ops {

// Extends the query, the key and the value, which are [batch, heads, length, size], with zeros to `padded` queries and
// keys, and has the mask hide the new keys. The mask has four axes, and is not yet broadcast.
void pad_lengths(std::array<Tensor, 3>& operands, AttentionOptions& options,
                 std::pair<std::int64_t, std::int64_t> padded);

}  // namespace frit::ops
