#pragma once

#include <any>
#include <concepts>
#include <cstdint>
#include <functional>
#include <iterator>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "frit/data/samplers.hpp"
#include "frit/tensor.hpp"

namespace frit::data {

/// It unpacks as `auto [input, target]`.
struct Example {
  Tensor input;
  Tensor target;
  std::any extra = {};  ///< Anything else, for a collate function. With it, the tensors may be undefined.
};

/// It unpacks as `auto [inputs, targets]`.
struct Batch {
  Tensor inputs;
  Tensor targets;
  std::any extra = {};  ///< Whatever else a collate function has made. The loader passes it on as it is.
};

/// For structured bindings.
template <std::size_t Index, class Pair>
  requires std::same_as<std::remove_cvref_t<Pair>, Example> || std::same_as<std::remove_cvref_t<Pair>, Batch>
auto&& get(Pair&& pair) {
  if constexpr (std::same_as<std::remove_cvref_t<Pair>, Example>) {
    return std::forward<Pair>(pair).*(Index == 0 ? &Example::input : &Example::target);
  } else {
    return std::forward<Pair>(pair).*(Index == 0 ? &Batch::inputs : &Batch::targets);
  }
}

/// Examples by their index.
class FRIT_API Dataset {
 public:
  virtual ~Dataset() = default;

  [[nodiscard]] virtual std::int64_t size() const = 0;
  /// A loader's workers call this at the same time. What it draws from frit's random functions there depends only on
  /// the loader's seed, the epoch and the example's position in it.
  [[nodiscard]] virtual Example get(std::int64_t index) const = 0;
  /// Makes a batch of examples that have an `extra`, for a loader without `collate`. By default it raises.
  [[nodiscard]] virtual Batch collate_extras(const std::vector<Example>& examples) const;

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
  [[nodiscard]] Batch collate_extras(const std::vector<Example>& examples) const override;
  [[nodiscard]] const IndexList& indices() const { return indices_; }

 private:
  std::shared_ptr<const Dataset> dataset_;
  std::vector<std::int64_t> indices_;
};

/// Deals the examples out at random. The `lengths` are counts that add up to the dataset's size, or fractions that add
/// up to 1. By default the seed follows from `manual_seed`.
FRIT_API std::vector<Subset> random_split(const std::shared_ptr<const Dataset>& dataset,
                                          const std::vector<double>& lengths, std::optional<std::uint64_t> seed = {});
/// The parts share a copy of `dataset`.
template <std::derived_from<Dataset> Kind>
std::vector<Subset> random_split(Kind dataset, const std::vector<double>& lengths,
                                 std::optional<std::uint64_t> seed = {}) {
  return random_split(std::make_shared<Kind>(std::move(dataset)), lengths, seed);
}

struct PadSequenceOptions {
  bool batch_first = false;
  Scalar padding_value = 0;
  bool pad_left = false;  ///< Puts the padding before each sequence, not after it.
};

/// Stacks tensors [length, ...] of different lengths as [longest, count, ...], or as [count, longest, ...].
FRIT_API Tensor pad_sequence(const std::vector<Tensor>& sequences, const PadSequenceOptions& options = {});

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
  Sampler sampler = {};             ///< Chooses each epoch's examples, in place of `shuffle`.
  BatchSampler batch_sampler = {};  ///< In place of `batch_size`, `shuffle`, `drop_last` and `sampler`.
  /// Makes a batch of examples, in place of stacking them. Workers call it at the same time, as they call `get`.
  std::function<Batch(const std::vector<Example>&)> collate = {};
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
    std::int64_t checksum = 0;  ///< Of the indices that a sampler has drawn for the epoch; 0 without one.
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
    /// The number of examples in this shard of the batch; 0 for a filler.
    [[nodiscard]] std::int64_t examples() const;
    /// The number of batches in the whole epoch. A sampler may have drawn another number than it had announced.
    [[nodiscard]] std::int64_t batches() const;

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
  /// With a batch sampler, it speaks of the epoch that has begun.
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

template <>
struct std::tuple_size<frit::data::Example> : std::integral_constant<std::size_t, 2> {};
template <>
struct std::tuple_size<frit::data::Batch> : std::integral_constant<std::size_t, 2> {};
template <std::size_t Index>
struct std::tuple_element<Index, frit::data::Example> : std::type_identity<frit::Tensor> {};
template <std::size_t Index>
struct std::tuple_element<Index, frit::data::Batch> : std::type_identity<frit::Tensor> {};
