#pragma once

#include "core/region.hpp"
#include "frit/data.hpp"

namespace frit::data {

// Which examples make up an epoch's batches.
struct Schedule {
  // It runs the sampler, if there is one.
  Schedule(std::shared_ptr<const Dataset> source, const DataLoaderOptions& options, const LoaderState& start);

  std::shared_ptr<const Dataset> dataset;
  decltype(DataLoaderOptions::collate) collate;
  IndexList order;   // Empty for the dataset's own.
  IndexList starts;  // The positions between a batch sampler's batches, from 0 to the end. Empty without one.
  std::int64_t examples;
  std::int64_t batch_size;
  std::int64_t batches = 0;
  std::int64_t checksum = 0;  // Of what a sampler has drawn.
  std::uint64_t seed;         // Of this epoch's examples.
  std::optional<Device> device;
  bool has_workers;
  int num_shards;
  int shard;

  // The positions that this shard has of a batch. There are none if it has fewer examples than shards.
  [[nodiscard]] Span share(std::int64_t batch) const;
  // The positions that it loads. There is always one.
  [[nodiscard]] Span positions(std::int64_t batch) const;

  [[nodiscard]] std::int64_t index_at(std::int64_t position) const {
    return order.empty() ? position : order[position];
  }

 private:
  void run_sampler(const DataLoaderOptions& options);
  [[nodiscard]] std::int64_t start_of(std::int64_t batch) const {
    return starts.empty() ? batch * batch_size : starts[batch];
  }
};

inline bool has_sampler(const DataLoaderOptions& options) { return options.sampler.draw || options.batch_sampler.draw; }

}  // namespace frit::data
