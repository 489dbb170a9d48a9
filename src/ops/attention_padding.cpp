#include "ops/attention_padding.hpp"

#include <algorithm>
#include <bit>
#include <limits>
#include <map>
#include <mutex>

#include "core/settings.hpp"
#include "core/shape.hpp"
#include "frit/ops.hpp"
#include "kernel/heavy.hpp"

namespace frit::ops {
namespace {

using Pair = std::pair<std::int64_t, std::int64_t>;

// Whole tiles of cuDNN's kernels, and at most eight lengths for each doubling.
std::int64_t padded_length(std::int64_t length) {
  const auto power = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(length)));
  return round_up(length, std::max<std::int64_t>(power / 8, 128));
}

// A model of fixed lengths is spared the copies. The answer for given lengths never changes, so a pass that is
// recomputed draws the same dropout.
bool is_among_the_first(Pair heads_and_size, Pair lengths) {
  constexpr std::size_t most_exact = 4;
  static std::mutex mutex;
  static std::map<Pair, std::vector<Pair>> first_lengths;
  const std::scoped_lock lock(mutex);
  std::vector<Pair>& known = first_lengths[heads_and_size];
  if (std::ranges::find(known, lengths) != known.end()) return true;
  if (known.size() == most_exact) return false;
  known.push_back(lengths);
  return true;
}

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

bool goes_to_cudnn(const Tensor& query, const Tensor& value) {
  const bool is_for_cuda = query.device().kind() == DeviceKind::Cuda || settings().cuda_precompile != 0;
  return is_for_cuda && !settings().deterministic &&
         kernel::Attention::has_library_sizes(query.dtype(), std::min(query.size(2), value.size(2)), query.size(3),
                                              value.size(3));
}

void pad_changing_lengths(std::array<Tensor, 3>& operands, AttentionOptions& options) {
  auto& [query, key, value] = operands;
  const Pair lengths{query.size(2), key.size(2)};
  const Pair padded{padded_length(lengths.first), padded_length(lengths.second)};
  if (padded == lengths || !goes_to_cudnn(query, value) || is_among_the_first({query.size(1), query.size(3)}, lengths))
    return;
  Tensor& mask = options.attn_mask;
  const bool sees_new_keys = padded.second > lengths.second && (!options.is_causal || lengths.first > lengths.second);
  if (sees_new_keys && !mask.defined()) mask = ones({1, 1, 1, 1}, {.dtype = bool_, .device = query.device()});
  if (mask.defined()) mask = padded_mask(mask, lengths.second, padded);
  query = extended(query, {padded.first, query.size(3)});
  key = extended(key, {padded.second, key.size(3)});
  value = extended(value, {padded.second, value.size(3)});
}

}  // namespace frit::ops
