#pragma once

#include <concepts>
#include <cstdint>
#include <iterator>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "frit/tensor.hpp"

namespace frit::data {

struct Example {
  Tensor input;
  Tensor target;
};

struct Batch {
  Tensor inputs;
  Tensor targets;
};

/// Examples by their index.
class FRIT_API Dataset {
 public:
  virtual ~Dataset() = default;

  [[nodiscard]] virtual std::int64_t size() const = 0;
  /// A loader's workers call this at the same time. What it draws from frit's random functions there depends only on
  /// the loader's seed, the epoch and the example's position in it.
  [[nodiscard]] virtual Example get(std::int64_t index) const = 0;

 protected:
  Dataset() = default;
  Dataset(const Dataset&) = default;
  Dataset& operator=(const Dataset&) = default;
};

/// Examples along the first axis of two tensors. A loader cuts its batches on their device.
struct FRIT_API TensorDataset final : Dataset {
  Tensor inputs;
  Tensor targets;

  TensorDataset() = default;
  TensorDataset(Tensor all_inputs, Tensor all_targets)
      : inputs(std::move(all_inputs)), targets(std::move(all_targets)) {}

  [[nodiscard]] std::int64_t size() const override { return inputs.size(0); }
  [[nodiscard]] Example get(std::int64_t index) const override;
};

/// Some examples of another dataset, such as those for validation.
class FRIT_API Subset final : public Dataset {
 public:
  Subset(std::shared_ptr<const Dataset> dataset, std::vector<std::int64_t> indices);
  template <std::derived_from<Dataset> Kind>
  Subset(Kind dataset, std::vector<std::int64_t> indices)
      : Subset(std::make_shared<Kind>(std::move(dataset)), std::move(indices)) {}

  [[nodiscard]] std::int64_t size() const override { return std::ssize(indices_); }
  [[nodiscard]] Example get(std::int64_t index) const override;

 private:
  std::shared_ptr<const Dataset> dataset_;
  std::vector<std::int64_t> indices_;
};

struct DataLoaderOptions {
  std::int64_t batch_size = 1;
  bool shuffle = false;
  bool drop_last = false;  ///< Leaves out a last batch that is not full.
  /// Where batches go. By default those of a `TensorDataset` stay with it, and all others are on the CPU.
  std::optional<Device> device = {};
  /// Of the order and the examples' random numbers; by default it follows from `manual_seed`.
  std::optional<std::uint64_t> seed = {};
  int num_workers = 0;  ///< Threads that load examples and copy batches to the device. With 0, the caller does.
  int prefetch = 3;     ///< The most batches that the workers, all together, are ahead of the caller.
  /// Cuts each batch of `batch_size` into this many nearly equal shards, and loads only the one numbered `shard`.
  int num_shards = 1;
  int shard = 0;
};

/// A place in a loader's sequence of batches. Epochs and batches count from 0.
struct LoaderState {
  std::uint64_t seed = 0;
  std::int64_t epoch = 0;
  std::int64_t batch = 0;
  /// What `batch` is counted in. A loader that differs refuses to go on in mid-epoch. Zeros stand for unknown.
  struct Order {
    std::int64_t batch_size = 0;
    std::int64_t examples = 0;
    bool shuffle = false;
  } order = {};

  /// Whether both are the same place.
  friend bool operator==(const LoaderState& a, const LoaderState& b) {
    return a.seed == b.seed && a.epoch == b.epoch && a.batch == b.batch;
  }
};

/// Goes through a dataset in batches. Each loop over it is one epoch, in a new order if it shuffles.
class FRIT_API DataLoader {
  class Epoch;
  struct Progress;

 public:
  /// One pass, which its copies share. When the last is destroyed, the workers finish the examples in hand and stop.
  class FRIT_API Iterator {
   public:
    using value_type = Batch;
    using difference_type = std::ptrdiff_t;

    /// Waits for the batch. Raises what loading its first faulty example has raised.
    Batch operator*() const;
    Iterator& operator++();
    void operator++(int) { ++*this; }
    bool operator==(std::default_sentinel_t) const;

   private:
    friend class DataLoader;

    std::shared_ptr<Epoch> epoch_;
  };

  explicit DataLoader(std::shared_ptr<const Dataset> dataset, const DataLoaderOptions& options = {});
  explicit DataLoader(const TensorDataset& dataset, const DataLoaderOptions& options = {})
      : DataLoader(std::make_shared<TensorDataset>(dataset), options) {}
  /// Keeps a copy of `dataset`.
  template <std::derived_from<Dataset> Kind>
  explicit DataLoader(Kind dataset, const DataLoaderOptions& options = {})
      : DataLoader(std::make_shared<Kind>(std::move(dataset)), options) {}

  [[nodiscard]] const Dataset& dataset() const { return *dataset_; }
  [[nodiscard]] const DataLoaderOptions& options() const { return options_; }
  /// The number of batches in an epoch.
  [[nodiscard]] std::int64_t size() const;
  /// A loader like this one, at its first epoch, of the shard `number` of `count` of each batch.
  [[nodiscard]] DataLoader shard(int number, int count) const;
  /// Whether that batch has fewer examples than shards, and this shard only repeats its first so as not to be empty.
  [[nodiscard]] bool is_filler(std::int64_t batch) const;
  /// Starts the next epoch, also if the last one was left early, or goes on where `resume` has said.
  Iterator begin();
  [[nodiscard]] static std::default_sentinel_t end() { return {}; }

  /// The place of the first batch that the caller has not yet received; after an epoch's last, the next epoch's start.
  [[nodiscard]] LoaderState state() const;
  /// Makes the next `begin()` go on exactly at `state`, without loading the examples before it.
  void resume(const LoaderState& state);

 private:
  std::shared_ptr<const Dataset> dataset_;
  DataLoaderOptions options_;
  std::shared_ptr<const Progress> progress_;
};

}  // namespace frit::data
