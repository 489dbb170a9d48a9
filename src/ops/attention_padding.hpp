#pragma once

#include <array>

#include "frit/ops/attention.hpp"

// cuDNN compiles its attention for each pair of lengths, which takes as long as many training steps. So once a model's
// lengths keep changing, they are padded to a few. Operands are [batch, heads, length, size].
namespace frit::ops {

// Extends the query, the key and the value with zeros, where that pays, and has the mask hide the new keys. The mask
// has four axes, and is not yet broadcast. The result then has surplus rows.
void pad_changing_lengths(std::array<Tensor, 3>& operands, AttentionOptions& options);

// Whether cuDNN may be given attention over these four-dimensional operands.
bool goes_to_cudnn(const Tensor& query, const Tensor& value);

}  // namespace frit::ops
