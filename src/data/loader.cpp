#include <algorithm>
#include <atomic>
#include <numeric>
#include <random>

#include "data/dataset.hpp"
#include "data/workers.hpp"
#include "frit/ops/creation.hpp"
#include "frit/ops/indexing.hpp"
#include "frit/runtime.hpp"
#include "kernel/backend.hpp"
#include "random/generator.hpp"

namespace frit::data {
namespace {

constexpr int max_workers = 1024;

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

std::int64_t count_batches(std::int64_t examples, const DataLoaderOptions& options) {
  if (examples < 0) fail<ValueError>("DataLoader: the dataset's size is ", examples);
  const bool has_rest = examples % options.batch_size != 0;
  return examples / options.batch_size + (has_rest && !options.drop_last ? 1 : 0);
}

// The tensors that batches are cut from whole, or null. Workers help such a dataset only with copies to a GPU.
const TensorDataset* tensors_to_cut(const Dataset& dataset, const DataLoaderOptions& options) {
  const auto* const tensors = dynamic_cast<const TensorDataset*>(&dataset);
  const bool uploads = tensors != nullptr && kernel::is_in_host_memory(tensors->inputs.device()) &&
                       kernel::is_in_host_memory(tensors->targets.device()) &&
                       !kernel::is_in_host_memory(options.device.value_or(Device()));
  return uploads && options.num_workers > 0 ? nullptr : tensors;
}

}  // namespace

// How far the caller has come in one epoch.
struct DataLoader::Progress {
  explicit Progress(const LoaderState& start) : seed(start.seed), epoch(start.epoch), received(start.batch) {}

  std::uint64_t seed;
  std::int64_t epoch;
  std::atomic<std::int64_t> received;
  std::optional<std::int64_t> batches;  // Known once the epoch has begun.
};

class DataLoader::Epoch {
 public:
  Epoch(const DataLoader& loader, const LoaderState& start)
      : progress_(std::make_shared<Progress>(start)),
        tensors_(tensors_to_cut(loader.dataset(), loader.options())),
        device_(loader.options().device),
        batch_(start.batch) {
    const DataLoaderOptions& options = loader.options();
    const std::int64_t examples = loader.dataset().size();
    schedule_ = std::make_shared<Schedule>(
        Schedule{.dataset = loader.dataset_,
                 .order = shuffled(options.shuffle ? examples : 0, engine_for(start.seed, start.epoch)),
                 .examples = examples,
                 .batch_size = options.batch_size,
                 .batches = count_batches(examples, options),
                 .seed = mix(start.seed, start.epoch),
                 .device = device_.value_or(Device()),
                 .has_workers = options.num_workers > 0,
                 .num_shards = options.num_shards,
                 .shard = options.shard});
    progress_->batches = schedule_->batches;
    if (is_over()) return;
    if (tensors_ != nullptr) {
      if (options.shuffle) order_ = asarray(schedule_->order, {.device = tensors_->inputs.device()});
    } else if (options.num_workers > 0) {
      eval();  // Else a worker computes what the dataset has pending, alone and at a moment that varies.
      workers_.emplace(schedule_, batch_, options.num_workers, options.prefetch);
    }
  }

  [[nodiscard]] std::shared_ptr<const Progress> progress() const { return progress_; }
  [[nodiscard]] bool is_over() const { return batch_ >= schedule_->batches; }

  Batch current() {
    check_not_over();
    if (tensors_ == nullptr && !current_) current_ = workers_ ? workers_->next() : load_here();
    Batch batch = tensors_ != nullptr ? cut() : current_->result();
    progress_->received = batch_ + 1;
    return batch;
  }

  void advance() {
    check_not_over();
    if (workers_ && !current_) workers_->next();
    current_.reset();
    progress_->received = ++batch_;
    if (is_over()) workers_.reset();
  }

 private:
  void check_not_over() const {
    if (is_over()) fail<IndexError>("DataLoader: the epoch has no more batches");
  }

  [[nodiscard]] std::unique_ptr<Assembly> load_here() const {
    auto assembly = std::make_unique<Assembly>(*schedule_, batch_);
    for (std::int64_t row = 0; row < assembly->rows() && assembly->load(row);) ++row;
    assembly->finish();
    return assembly;
  }

  [[nodiscard]] Batch cut() const {
    const Span positions = schedule_->positions(batch_);
    const Slice rows{positions.begin, positions.end};
    const auto pick = [&](const Tensor& all) {
      const Tensor picked = order_.defined() ? take(all, order_[rows].to(all.device())) : all[rows];
      return device_ ? picked.to(*device_) : picked;
    };
    return {pick(tensors_->inputs), pick(tensors_->targets)};
  }

  std::shared_ptr<Progress> progress_;
  std::shared_ptr<const Schedule> schedule_;
  const TensorDataset* tensors_;
  Tensor order_;  // Beside `tensors_`, if they are shuffled.
  std::optional<Device> device_;
  std::int64_t batch_;
  std::unique_ptr<Assembly> current_;
  std::optional<Workers> workers_;
};

Batch DataLoader::Iterator::operator*() const { return epoch_->current(); }

DataLoader::Iterator& DataLoader::Iterator::operator++() {
  epoch_->advance();
  return *this;
}

bool DataLoader::Iterator::operator==(std::default_sentinel_t) const { return !epoch_ || epoch_->is_over(); }

DataLoader::DataLoader(std::shared_ptr<const Dataset> dataset, const DataLoaderOptions& options)
    : dataset_(std::move(dataset)), options_(options) {
  if (!dataset_) fail<ValueError>("DataLoader: the dataset is null");
  const auto* const tensors = dynamic_cast<const TensorDataset*>(dataset_.get());
  if (tensors != nullptr) {
    const auto& [inputs, targets] = *tensors;
    if (inputs.ndim() == 0 || targets.ndim() == 0 || inputs.size(0) != targets.size(0)) {
      fail<ShapeError>("DataLoader: inputs of shape ", inputs.shape(), " and targets of shape ", targets.shape(),
                       " differ in their number of examples");
    }
  }
  if (options.batch_size < 1) fail<ValueError>("DataLoader: the batch size ", options.batch_size, " is not positive");
  if (options.prefetch < 1) fail<ValueError>("DataLoader: prefetch ", options.prefetch, " is not positive");
  if (options.num_workers < 0 || options.num_workers > max_workers)
    fail<ValueError>("DataLoader: num_workers ", options.num_workers, " is not between 0 and ", max_workers);
  if (options.shard < 0 || options.shard >= options.num_shards)
    fail<ValueError>("DataLoader: there is no shard ", options.shard, " among ", options.num_shards);
  if (options.batch_size < options.num_shards)
    fail<ValueError>("DataLoader: a batch of ", options.batch_size, " cannot be cut into ", options.num_shards,
                     " shards");
  LoaderState start{.seed = options.seed.value_or(0)};
  if (!options.seed && (options.shuffle || tensors == nullptr)) {
    const ops::RandomKey key = random::next_key();
    start.seed = engine_for(key.seed, key.stream)();
  }
  progress_ = std::make_shared<Progress>(start);
}

std::int64_t DataLoader::size() const { return count_batches(dataset_->size(), options_); }

DataLoader DataLoader::shard(int number, int count) const {
  DataLoaderOptions options = options_;
  options.seed = state().seed;
  options.num_shards = count;
  options.shard = number;
  return DataLoader(dataset_, options);
}

bool DataLoader::is_filler(std::int64_t batch) const {
  return options_.shard > 0 && batch == size() - 1 && dataset_->size() - batch * options_.batch_size <= options_.shard;
}

DataLoader::Iterator DataLoader::begin() {
  const LoaderState start = progress_->batches ? LoaderState{progress_->seed, progress_->epoch + 1, 0} : state();
  Iterator first;
  first.epoch_ = std::make_shared<Epoch>(*this, start);
  progress_ = first.epoch_->progress();
  return first;
}

LoaderState DataLoader::state() const {
  const std::int64_t received = progress_->received;
  const LoaderState::Order order{options_.batch_size, dataset_->size(), options_.shuffle};
  if (progress_->batches == received) return {progress_->seed, progress_->epoch + 1, 0, order};
  return {progress_->seed, progress_->epoch, received, order};
}

void DataLoader::resume(const LoaderState& state) {
  if (state.epoch < 0 || state.epoch == INT64_MAX) fail<ValueError>("DataLoader: there is no epoch ", state.epoch);
  const auto describe = [](const LoaderState::Order& order) {
    return text(order.examples, order.shuffle ? " shuffled" : "", " examples in batches of ", order.batch_size);
  };
  const std::string own = describe(this->state().order);
  if (state.batch > 0 && state.order.batch_size > 0 && describe(state.order) != own) {
    fail<ValueError>("DataLoader: cannot resume at batch ", state.batch, " of ", describe(state.order), " with ", own,
                     "; examples would be skipped or repeated. Finish the epoch as it began");
  }
  if (state.batch < 0 || state.batch >= std::max<std::int64_t>(size(), 1)) {
    fail<ValueError>("DataLoader: cannot resume at batch ", state.batch, " of ", size(),
                     "; the dataset or the batch size may have changed");
  }
  progress_ = std::make_shared<Progress>(state);
}

}  // namespace frit::data
