#pragma once

#include <cstdint>
#include <iterator>
#include <optional>
#include <vector>

#include "frit/tensor.hpp"

namespace frit::data {

/// Examples along the first axis of two tensors.
struct TensorDataset {
  Tensor inputs;
  Tensor targets;

  [[nodiscard]] std::int64_t size() const { return inputs.size(0); }
};

struct Batch {
  Tensor inputs;
  Tensor targets;
};

struct DataLoaderOptions {
  std::int64_t batch_size = 1;
  bool shuffle = false;
  bool drop_last = false;                  ///< Leaves out a last batch that is not full.
  std::optional<Device> device = {};       ///< Where batches go; by default they stay with the dataset.
  std::optional<std::uint64_t> seed = {};  ///< Of the order; by default it follows from `manual_seed`.
};

/// Goes through a dataset in batches. Each loop over it is one epoch, in a new order if it shuffles.
class FRIT_API DataLoader {
 public:
  class FRIT_API Iterator {
   public:
    using value_type = Batch;
    using difference_type = std::ptrdiff_t;

    Batch operator*() const;
    Iterator& operator++();
    void operator++(int) { ++*this; }
    bool operator==(std::default_sentinel_t) const { return batch_ >= loader_->size(); }

   private:
    friend class DataLoader;

    const DataLoader* loader_ = nullptr;
    Tensor order_;  // Undefined for the dataset's own.
    std::int64_t batch_ = 0;
  };

  explicit DataLoader(TensorDataset dataset, const DataLoaderOptions& options = {});

  /// The number of batches in an epoch.
  [[nodiscard]] std::int64_t size() const;
  /// Starts the next epoch.
  Iterator begin();
  [[nodiscard]] static std::default_sentinel_t end() { return {}; }

 private:
  TensorDataset dataset_;
  DataLoaderOptions options_;
  std::uint64_t seed_ = 0;
  std::uint64_t epoch_ = 0;
};

}  // namespace frit::data
