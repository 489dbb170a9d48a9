#pragma once

#include "frit/ops/attention.hpp"

// Which keys a query may see, by their positions alone.
namespace frit::ops {

// For each position of `ids` [..., length], where its run of equal numbers starts and ends, as int32 [..., length, 2].
Tensor sequence_bounds(const Tensor& ids);

// What `is_causal`, `window` and `sequence_ids` allow, as bool that broadcasts to the scores. Undefined if none is set.
Tensor visible_keys(const AttentionOptions& options, std::int64_t queries, std::int64_t keys, Device device);

// `scores` with -inf where they are not `visible`, or a bool mask with false there.
Tensor hidden_unless(const Tensor& visible, const Tensor& scores);

}  // namespace frit::ops
