#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/text.hpp"
#include "data/order.hpp"
#include "frit/data.hpp"

namespace frit::data {
namespace {

auto constant(std::string_view sampler, std::int64_t count) {
  if (count < 0) fail<ValueError>(sampler, ": cannot draw ", count, " indices");
  return [count] { return count; };
}

// In (0, 1).
double uniform_from(Engine& engine) { return (static_cast<double>(engine() >> 12) + 0.5) * 0x1p-52; }

IndexList draw_with_replacement(const std::vector<double>& weights, std::int64_t count, Engine engine) {
  std::vector<double> ends(weights.size());
  std::partial_sum(weights.begin(), weights.end(), ends.begin());
  IndexList drawn(count);
  for (std::int64_t& index : drawn)
    index = std::ranges::lower_bound(ends, uniform_from(engine) * ends.back()) - ends.begin();
  return drawn;
}

// Efraimidis and Spirakis: each index gets an exponential waiting time whose rate is its weight, and the first win.
IndexList draw_without_replacement(const std::vector<double>& weights, std::int64_t count, Engine engine) {
  std::vector<std::pair<double, std::int64_t>> times;
  for (std::int64_t index = 0; index < std::ssize(weights); ++index) {
    if (weights[index] > 0) times.emplace_back(-std::log(uniform_from(engine)) / weights[index], index);
  }
  std::ranges::sort(times);
  IndexList drawn(count);
  for (std::int64_t i = 0; i < count; ++i) drawn[i] = times[i].second;
  return drawn;
}

// As in PyTorch, fractions are rounded down, and the parts take turns at what is left.
IndexList part_sizes(const std::vector<double>& lengths, std::int64_t examples) {
  const double total = std::accumulate(lengths.begin(), lengths.end(), 0.0);
  const bool are_fractions = std::abs(total - 1) < 1e-9;
  if (!are_fractions && total != static_cast<double>(examples))
    fail<ValueError>("random_split: the lengths add up to ", total, ", not to 1 or to the ", examples, " examples");
  IndexList sizes;
  for (const double length : lengths) {
    if (length < 0 || (!are_fractions && length != std::floor(length)))
      fail<ValueError>("random_split: a part cannot have the length ", length);
    sizes.push_back(static_cast<std::int64_t>(are_fractions ? length * static_cast<double>(examples) : length));
  }
  const std::int64_t left = examples - std::accumulate(sizes.begin(), sizes.end(), std::int64_t{0});
  for (std::int64_t i = 0; i < std::abs(left); ++i) sizes[i % sizes.size()] += left > 0 ? 1 : -1;
  return sizes;
}

}  // namespace

BatchSampler::BatchSampler(const Sampler& sampler, std::int64_t batch_size, bool drop_last) {
  if (!sampler.size || !sampler.draw) fail<ValueError>("BatchSampler: the sampler needs both size and draw");
  if (batch_size < 1) fail<ValueError>("BatchSampler: the batch size ", batch_size, " is not positive");
  size = [=] { return count_batches(sampler.size(), batch_size, drop_last); };
  draw = [=] {
    const IndexList all = sampler.draw();
    std::vector<IndexList> batches(count_batches(std::ssize(all), batch_size, drop_last));
    auto next = all.begin();
    for (IndexList& batch : batches) {
      batch.assign(next, next + std::min<std::int64_t>(batch_size, all.end() - next));
      next += std::ssize(batch);
    }
    return batches;
  };
}

SequentialSampler::SequentialSampler(std::int64_t examples)
    : Sampler{constant("SequentialSampler", examples), [examples] { return in_order(examples); }} {}

RandomSampler::RandomSampler(std::int64_t examples, const RandomSamplerOptions& options) {
  const std::int64_t count = options.num_samples.value_or(examples);
  size = constant("RandomSampler", count);
  if (count > 0 && examples < 1) fail<ValueError>("RandomSampler: cannot draw from ", examples, " examples");
  draw = [examples, count, replacement = options.replacement] {
    Engine engine = next_engine();
    IndexList drawn;
    while (std::ssize(drawn) < count) {
      if (replacement) {
        drawn.push_back(static_cast<std::int64_t>(engine() % examples));
      } else {
        std::ranges::copy(shuffled(in_order(examples), engine), std::back_inserter(drawn));
      }
    }
    drawn.resize(count);
    return drawn;
  };
}

SubsetRandomSampler::SubsetRandomSampler(IndexList indices) {
  size = constant("SubsetRandomSampler", std::ssize(indices));
  draw = [all = std::move(indices)] {
    Engine engine = next_engine();
    return shuffled(all, engine);
  };
}

WeightedRandomSampler::WeightedRandomSampler(std::vector<double> weights, std::int64_t num_samples, bool replacement) {
  size = constant("WeightedRandomSampler", num_samples);
  std::int64_t positive = 0;
  for (const double& weight : weights) {
    if (!(weight >= 0) || std::isinf(weight)) {
      fail<ValueError>("WeightedRandomSampler: the weight of example ", &weight - weights.data(), " is ", weight,
                       "; weights must be finite and not negative");
    }
    positive += weight > 0 ? 1 : 0;
  }
  if (positive == 0) fail<ValueError>("WeightedRandomSampler: no weight is positive");
  if (!replacement && positive < num_samples) {
    fail<ValueError>("WeightedRandomSampler: cannot draw ", num_samples, " without replacement, since only ", positive,
                     " weights are positive");
  }
  const double largest = std::ranges::max(weights);
  for (double& weight : weights) {
    // Their sum must not overflow, and none may vanish.
    if (weight > 0) weight = std::max(weight / largest, 1e-300);
  }
  draw = [all = std::move(weights), num_samples, replacement] {
    return (replacement ? draw_with_replacement : draw_without_replacement)(all, num_samples, next_engine());
  };
}

std::vector<Subset> random_split(const std::shared_ptr<const Dataset>& dataset, const std::vector<double>& lengths,
                                 std::optional<std::uint64_t> seed) {
  if (!dataset) fail<ValueError>("random_split: the dataset is null");
  const std::int64_t examples = dataset->size();
  const IndexList sizes = part_sizes(lengths, examples);
  // No epoch has this number, so a loader with the same seed has other orders.
  Engine engine = seed ? engine_for(*seed, UINT64_MAX) : next_engine();
  const IndexList order = shuffled(in_order(examples), engine);
  std::vector<Subset> parts;
  auto next = order.begin();
  for (const std::int64_t size : sizes) {
    parts.emplace_back(dataset, IndexList(next, next + size));
    next += size;
  }
  return parts;
}

}  // namespace frit::data
