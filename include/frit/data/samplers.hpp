#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "frit/tensor.hpp"

namespace frit::data {

using IndexList = std::vector<std::int64_t>;

/// Says which examples an epoch has, and in what order.
struct Sampler {
  std::function<std::int64_t()> size = {};  ///< How many indices `draw` returns.
  /// A loader calls this once for each epoch. What it draws from frit's random functions there depends only on the
  /// loader's seed and the epoch.
  std::function<IndexList()> draw = {};
};

/// Says which examples each batch of an epoch has. Batches may differ in size.
struct FRIT_API BatchSampler {
  std::function<std::int64_t()> size;            ///< How many batches `draw` returns.
  std::function<std::vector<IndexList>()> draw;  ///< A loader calls it as it calls a `Sampler`'s.

  BatchSampler() = default;
  BatchSampler(std::function<std::int64_t()> count, std::function<std::vector<IndexList>()> batches)
      : size(std::move(count)), draw(std::move(batches)) {}
  /// Cuts the indices of `sampler` into batches.
  BatchSampler(const Sampler& sampler, std::int64_t batch_size, bool drop_last = false);
};

/// The indices from 0 up to `examples`, in order.
struct FRIT_API SequentialSampler : Sampler {
  explicit SequentialSampler(std::int64_t examples);
};

struct RandomSamplerOptions {
  bool replacement = false;                      ///< Without it, no example comes again until all have come.
  std::optional<std::int64_t> num_samples = {};  ///< By default, as many as there are examples.
};

/// Random indices below `examples`.
struct FRIT_API RandomSampler : Sampler {
  explicit RandomSampler(std::int64_t examples, const RandomSamplerOptions& options = {});
};

/// The given indices, in a random order.
struct FRIT_API SubsetRandomSampler : Sampler {
  explicit SubsetRandomSampler(IndexList indices);
};

/// `num_samples` indices, each drawn with a probability in proportion to its weight.
struct FRIT_API WeightedRandomSampler : Sampler {
  WeightedRandomSampler(std::vector<double> weights, std::int64_t num_samples, bool replacement = true);
};

}  // namespace frit::data
