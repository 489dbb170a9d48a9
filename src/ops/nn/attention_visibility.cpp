#include "ops/nn/attention_visibility.hpp"

#include <limits>

#include "frit/ops.hpp"

namespace frit::ops {
namespace {

// The number of each position's run, from 0.
Tensor run_numbers(const Tensor& ids) {
  if (ids.size(-1) == 0) return ids;
  const Tensor before = concat({ids[{ellipsis, Slice{0, 1}}], ids[{ellipsis, Slice{0, -1}}]}, -1);
  return cumsum((ids != before).to(int32), -1);
}

}  // namespace

Tensor sequence_bounds(const Tensor& ids) {
  const Tensor runs = run_numbers(ids);
  return stack({searchsorted(runs, runs), searchsorted(runs, runs, {.right = true})}, -1).to(int32);
}

Tensor visible_keys(const AttentionOptions& options, std::int64_t queries, std::int64_t keys, Device device) {
  Tensor visible;
  const auto require = [&](const Tensor& condition) {
    visible = visible.defined() ? logical_and(visible, condition) : condition;
  };
  if (options.is_causal || options.window) {
    const Tensor rows = expand_dims(arange(queries, {.device = device}), 1);
    const Tensor columns = arange(keys, {.device = device});
    if (options.is_causal) require(rows >= columns);
    if (options.window) require(abs(rows - columns) < *options.window);
  }
  if (options.sequence_ids.defined()) {
    Tensor runs = run_numbers(options.sequence_ids);
    if (runs.ndim() > 1) runs = expand_dims(runs, -2);
    require(expand_dims(runs, -1) == expand_dims(runs, -2));
  }
  return visible;
}

Tensor hidden_unless(const Tensor& visible, const Tensor& scores) {
  if (!visible.defined()) return scores;
  if (!scores.defined()) return visible;
  return scores.dtype() == bool_ ? logical_and(visible, scores)
                                 : where(visible, scores, -std::numeric_limits<double>::infinity());
}

}  // namespace frit::ops
