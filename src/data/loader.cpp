#include <algorithm>
#include <atomic>

#include "data/order.hpp"
#include "data/workers.hpp"
#include "frit/ops/creation.hpp"
#include "frit/ops/indexing.hpp"
#include "frit/runtime.hpp"
#include "kernel/backend.hpp"

namespace frit::data {
namespace {

constexpr int max_workers = 1024;

void check_samplers(const DataLoaderOptions& options) {
  const auto is_half = [](const auto& sampler) { return !sampler.size != !sampler.draw; };
  if (is_half(options.sampler) || is_half(options.batch_sampler))
    fail<ValueError>("DataLoader: a sampler needs both size and draw");
  if (options.sampler.draw && options.shuffle)
    fail<ValueError>("DataLoader: a sampler sets the order, so shuffle cannot be given too");
  if (options.batch_sampler.draw &&
      (options.batch_size != 1 || options.shuffle || options.drop_last || options.sampler.draw)) {
    fail<ValueError>(
        "DataLoader: a batch sampler makes the batches, so batch_size, shuffle, drop_last and sampler "
        "cannot be given too");
  }
}

std::int64_t examples_in_epoch(const Dataset& dataset, const DataLoaderOptions& options) {
  return options.sampler.size ? options.sampler.size() : dataset.size();
}

// The tensors that batches are cut from whole, or null. Workers help such a dataset only with copies to a GPU.
const TensorDataset* tensors_to_cut(const Dataset& dataset, const DataLoaderOptions& options) {
  const auto* const tensors = dynamic_cast<const TensorDataset*>(&dataset);
  const bool uploads = tensors != nullptr && kernel::is_in_host_memory(tensors->inputs.device()) &&
                       kernel::is_in_host_memory(tensors->targets.device()) &&
                       !kernel::is_in_host_memory(options.device.value_or(Device()));
  return options.collate || (uploads && options.num_workers > 0) ? nullptr : tensors;
}

}  // namespace

// How far the caller has come in one epoch.
struct DataLoader::Progress {
  explicit Progress(const LoaderState& first) : start(first), received(first.batch) {}

  LoaderState start;
  std::atomic<std::int64_t> received;
  std::shared_ptr<const Schedule> schedule;  // Once the epoch has begun.
};

class DataLoader::Epoch {
 public:
  Epoch(const DataLoader& loader, const LoaderState& start)
      : progress_(std::make_shared<Progress>(start)),
        schedule_(std::make_shared<Schedule>(loader.dataset_, loader.options(), start)),
        tensors_(tensors_to_cut(loader.dataset(), loader.options())),
        batch_(start.batch) {
    const DataLoaderOptions& options = loader.options();
    if (batch_ > 0 && start.order.batch_size > 0 && start.order.checksum != schedule_->checksum) {
      fail<ValueError>("DataLoader: cannot resume at batch ", batch_,
                       ", since the order is not the one that the epoch "
                       "began with. The sampler must be the same, and draw only from frit's random functions");
    }
    if (batch_ > 0 && is_over()) fail<ValueError>("DataLoader: cannot resume at batch ", batch_, " of ", batches());
    progress_->schedule = schedule_;
    if (is_over()) return;
    if (tensors_ != nullptr) {
      if (!schedule_->order.empty()) order_ = asarray(schedule_->order, {.device = tensors_->inputs.device()});
    } else if (options.num_workers > 0) {
      eval();  // Else a worker computes what the dataset has pending, alone and at a moment that varies.
      workers_.emplace(schedule_, batch_, options.num_workers, options.prefetch);
    }
  }

  [[nodiscard]] std::shared_ptr<const Progress> progress() const { return progress_; }
  [[nodiscard]] std::int64_t batches() const { return schedule_->batches; }
  [[nodiscard]] bool is_over() const { return batch_ >= batches(); }
  [[nodiscard]] std::int64_t examples() const { return is_over() ? 0 : schedule_->share(batch_).size(); }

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
      return schedule_->device ? picked.to(*schedule_->device) : picked;
    };
    return {pick(tensors_->inputs), pick(tensors_->targets)};
  }

  std::shared_ptr<Progress> progress_;
  std::shared_ptr<const Schedule> schedule_;
  const TensorDataset* tensors_;
  Tensor order_;  // Beside `tensors_`, unless they are taken in order.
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

std::int64_t DataLoader::Iterator::examples() const { return epoch_ ? epoch_->examples() : 0; }
std::int64_t DataLoader::Iterator::batches() const { return epoch_ ? epoch_->batches() : 0; }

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
  check_samplers(options);
  if (options.batch_size < options.num_shards && !options.batch_sampler.draw)
    fail<ValueError>("DataLoader: a batch of ", options.batch_size, " cannot be cut into ", options.num_shards,
                     " shards");
  LoaderState start{.seed = options.seed.value_or(0)};
  if (!options.seed && (options.shuffle || tensors == nullptr || has_sampler(options) || options.collate))
    start.seed = next_engine()();
  progress_ = std::make_shared<Progress>(start);
}

std::int64_t DataLoader::size() const {
  if (options_.batch_sampler.size) return options_.batch_sampler.size();
  return count_batches(examples_in_epoch(*dataset_, options_), options_.batch_size, options_.drop_last);
}

DataLoader DataLoader::shard(int number, int count) const {
  DataLoaderOptions options = options_;
  options.seed = state().seed;
  options.num_shards = count;
  options.shard = number;
  return DataLoader(dataset_, options);
}

bool DataLoader::is_filler(std::int64_t batch) const {
  if (const Schedule* schedule = progress_->schedule.get())
    return batch >= 0 && batch < schedule->batches && schedule->share(batch).size() == 0;
  if (options_.shard == 0) return false;
  if (options_.batch_sampler.draw)
    fail<ValueError>("DataLoader: a batch sampler's fillers are not known before begin()");
  return batch == size() - 1 && examples_in_epoch(*dataset_, options_) - batch * options_.batch_size <= options_.shard;
}

DataLoader::Iterator DataLoader::begin() {
  LoaderState start = progress_->start;
  if (progress_->schedule) start = {start.seed, start.epoch + 1, 0};
  Iterator first;
  first.epoch_ = std::make_shared<Epoch>(*this, start);
  progress_ = first.epoch_->progress();
  return first;
}

LoaderState DataLoader::state() const {
  const std::int64_t received = progress_->received;
  const LoaderState& start = progress_->start;
  const Schedule* const schedule = progress_->schedule.get();
  LoaderState::Order order{options_.batch_size, dataset_->size(), options_.shuffle};
  if (schedule != nullptr && schedule->batches == received) return {start.seed, start.epoch + 1, 0, order};
  order.checksum = schedule != nullptr ? schedule->checksum : start.order.checksum;
  return {start.seed, start.epoch, received, order};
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
  if (state.batch < 0 || (!has_sampler(options_) && state.batch >= std::max<std::int64_t>(size(), 1))) {
    fail<ValueError>("DataLoader: cannot resume at batch ", state.batch, " of ", size(),
                     "; the dataset or the batch size may have changed");
  }
  progress_ = std::make_shared<Progress>(state);
}

}  // namespace frit::data
