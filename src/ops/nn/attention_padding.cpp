#include "ops/nn/attention_padding.hpp"

#include <limits>

#include "frit/ops.hpp"

namespace frit::ops {
namespace {

using Pair = std::pair<std::int64_t, std::int64_t>;

Tensor extended(const Tensor& x, Pair rows_and_columns, Scalar filling = 0) {
  const auto [rows, columns] = rows_and_columns;
  if (rows == x.size(2) && columns == x.size(3)) return x;
  return pad(x, {{0, 0}, {0, 0}, {0, rows - x.size(2)}, {0, columns - x.size(3)}}, {.value = filling});
}

// The new queries see the real keys, so that their rows stay finite.
Tensor padded_mask(const Tensor& mask, std::int64_t keys, Pair padded) {
  const bool is_additive = mask.dtype() != bool_;
  const Tensor whole = broadcast_to(mask, {mask.size(0), mask.size(1), mask.size(2), keys});
  const std::int64_t rows = mask.size(2) == 1 ? 1 : padded.first;
  return extended(extended(whole, {rows, keys}, is_additive ? 0 : 1), {rows, padded.second},
                  is_additive ? -std::numeric_limits<double>::infinity() : 0);
}

}  // namespace

void pad_lengths(std::array<Tensor, 3>& operands, AttentionOptions& options, Pair padded) {
  auto& [query, key, value] = operands;
  const Pair lengths{query.size(2), key.size(2)};
  Tensor& mask = options.attn_mask;
  const bool sees_new_keys = padded.second > lengths.second && (!options.is_causal || lengths.first > lengths.second);
  if (sees_new_keys && !mask.defined()) mask = ones({1, 1, 1, 1}, {.dtype = bool_, .device = query.device()});
  if (mask.defined()) mask = padded_mask(mask, lengths.second, padded);
  query = extended(query, {padded.first, query.size(3)});
  key = extended(key, {padded.second, key.size(3)});
  value = extended(value, {padded.second, value.size(3)});
}

}  // namespace frit::ops
