#include <algorithm>
#include <numeric>
#include <random>

#include "core/shape.hpp"
#include "core/text.hpp"
#include "frit/data.hpp"
#include "frit/ops/creation.hpp"
#include "frit/ops/indexing.hpp"
#include "frit/ops/manipulation.hpp"
#include "random/generator.hpp"

namespace frit::data {
namespace {

std::mt19937_64 engine_for(std::uint64_t a, std::uint64_t b) {
  std::seed_seq seeds{a & 0xFFFFFFFF, a >> 32, b & 0xFFFFFFFF, b >> 32};
  return std::mt19937_64(seeds);
}

// std::shuffle differs between standard libraries, and a seed has to mean the same everywhere.
std::vector<std::int64_t> shuffled(std::int64_t count, std::mt19937_64 engine) {
  std::vector<std::int64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  for (std::size_t left = order.size(); left > 1; --left) std::swap(order[left - 1], order[engine() % left]);
  return order;
}

}  // namespace

DataLoader::DataLoader(TensorDataset dataset, const DataLoaderOptions& options)
    : dataset_(std::move(dataset)), options_(options) {
  const auto& [inputs, targets] = dataset_;
  if (inputs.ndim() == 0 || targets.ndim() == 0 || inputs.size(0) != targets.size(0)) {
    fail<ShapeError>("DataLoader: inputs of shape ", inputs.shape(), " and targets of shape ", targets.shape(),
                     " differ in their number of examples");
  }
  if (options.batch_size < 1) fail<ValueError>("DataLoader: the batch size ", options.batch_size, " is not positive");
  if (options.seed) {
    seed_ = *options.seed;
  } else if (options.shuffle) {
    const ops::RandomKey key = random::next_key();
    seed_ = engine_for(key.seed, key.stream)();
  }
}

std::int64_t DataLoader::size() const {
  const bool has_rest = dataset_.size() % options_.batch_size != 0;
  return dataset_.size() / options_.batch_size + (has_rest && !options_.drop_last ? 1 : 0);
}

DataLoader::Iterator DataLoader::begin() {
  Iterator first;
  first.loader_ = this;
  if (options_.shuffle)
    first.order_ =
        asarray(shuffled(dataset_.size(), engine_for(seed_, epoch_++)), {.device = dataset_.inputs.device()});
  return first;
}

DataLoader::Iterator& DataLoader::Iterator::operator++() {
  ++batch_;
  return *this;
}

Batch DataLoader::Iterator::operator*() const {
  const DataLoaderOptions& options = loader_->options_;
  const Slice rows{batch_ * options.batch_size, (batch_ + 1) * options.batch_size};
  const auto pick = [&](const Tensor& all) {
    return order_.defined() ? take(all, order_[rows].to(all.device())) : all[rows];
  };
  const Batch batch{pick(loader_->dataset_.inputs), pick(loader_->dataset_.targets)};
  return options.device ? Batch{batch.inputs.to(*options.device), batch.targets.to(*options.device)} : batch;
}

}  // namespace frit::data
