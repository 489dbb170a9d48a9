#include "data/schedule.hpp"

#include "core/text.hpp"
#include "data/dataset.hpp"
#include "data/loading_scope.hpp"
#include "data/order.hpp"

namespace frit::data {

Schedule::Schedule(std::shared_ptr<const Dataset> source, const DataLoaderOptions& options, const LoaderState& start)
    : dataset(std::move(source)),
      collate(options.collate),
      examples(dataset->size()),
      batch_size(options.batch_size),
      seed(mix(start.seed, start.epoch)),
      device(options.device),
      has_workers(options.num_workers > 0),
      num_shards(options.num_shards),
      shard(options.shard) {
  if (has_sampler(options)) {
    run_sampler(options);
    if (num_shards > 1) {
      const std::int64_t first_checksum = checksum;
      run_sampler(options);
      if (checksum != first_checksum) {
        fail<ValueError>(
            "DataLoader: the sampler does not repeat its order, so shards would overlap; it must draw "
            "only from frit's random functions");
      }
    }
    for (const std::int64_t index : order) check_index("DataLoader's sampler", index, examples);
    examples = std::ssize(order);
  }
  batches = starts.empty() ? count_batches(examples, batch_size, options.drop_last) : std::ssize(starts) - 1;
  if (options.shuffle) {
    Engine engine = engine_for(start.seed, start.epoch);
    order = shuffled(in_order(examples), engine);
  }
}

void Schedule::run_sampler(const DataLoaderOptions& options) {
  const LoadingScope scope(mix(seed, UINT64_MAX));  // No example has this position.
  order = options.sampler.draw ? options.sampler.draw() : IndexList();
  if (options.batch_sampler.draw) {
    starts = {0};
    for (const IndexList& batch : options.batch_sampler.draw()) {
      if (batch.empty()) fail<ValueError>("DataLoader: batch ", starts.size() - 1, " of the batch sampler is empty");
      order.insert(order.end(), batch.begin(), batch.end());
      starts.push_back(std::ssize(order));
    }
  }
  std::uint64_t hash = 0;
  for (const IndexList* numbers : {&order, &starts}) {
    for (const std::int64_t number : *numbers) hash = mix(hash, number);
  }
  checksum = static_cast<std::int64_t>(hash >> 12) + 1;  // A double holds it, as in JSON.
}

Span Schedule::share(std::int64_t batch) const {
  const std::int64_t first = start_of(batch);
  const std::int64_t count = starts.empty() ? std::min(batch_size, examples - first) : starts[batch + 1] - first;
  const Span own = even_share(count, shard, num_shards);
  return {first + own.begin, first + own.end};
}

Span Schedule::positions(std::int64_t batch) const {
  const Span own = share(batch);
  return own.size() > 0 ? own : Span{start_of(batch), start_of(batch) + 1};
}

}  // namespace frit::data
