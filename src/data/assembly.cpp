#include "data/assembly.hpp"

#include <cstring>

#include "data/dataset.hpp"
#include "data/loading_scope.hpp"
#include "frit/ops/manipulation.hpp"
#include "frit/runtime.hpp"
#include "kernel/backend.hpp"
#include "kernel/background_upload.hpp"
#include "ops/array/creation.hpp"

namespace frit::data {
namespace {

// A worker has time to wait for a copy that runs beside the device's kernels. A small one is over too soon to matter.
Tensor place(const Tensor& batch, const Schedule& schedule) {
  constexpr std::int64_t least_background_bytes = 256 << 10;
  if (!batch.defined() || !schedule.device) return batch;
  const Device device = *schedule.device;
  if (kernel::is_in_host_memory(device) || !kernel::is_in_host_memory(batch.device())) return batch.to(device);
  const graph::Node& source = *ops::node_of(batch);
  ops::check_placement("DataLoader", device, source.dtype);
  const ops::HostView elements = dense_view(batch);
  kernel::Backend& backend = kernel::backend(device);
  auto* const uploader = dynamic_cast<kernel::BackgroundUploader*>(&backend);
  if (!schedule.has_workers || uploader == nullptr || source.bytes() < least_background_bytes)
    return ops::upload(elements.first, source.shape, source.dtype, device);
  kernel::BufferRef buffer = backend.memory().allocate(source.bytes());
  uploader->upload_in_background(buffer->block(), elements.first, source.bytes());
  return ops::wrap(graph::make_ready(source.shape, source.dtype, device, std::move(buffer)));
}

}  // namespace

ops::HostView dense_view(const Tensor& value) {
  return ops::host_view(is_dense(value.shape(), layout_of(*ops::node_of(value)).strides) ? value : contiguous(value));
}

void Assembly::Column::put(std::int64_t row, const Tensor& value, std::int64_t index) {
  if (!value.defined()) fail<ValueError>("DataLoader: the ", name_, " of example ", index, " is undefined");
  const Kind& kind = kinds_[row] = {value.shape(), value.dtype()};
  const ops::HostView source = dense_view(value);
  std::unique_lock lock(mutex_);
  if (!stacked_) {
    Shape shape{std::ssize(kinds_)};
    shape.append(kind.shape.begin(), kind.shape.end());
    stacked_.emplace(shape, kind.dtype);
    stacked_kind_ = kind;
  }
  std::byte* const stacked = stacked_->data;
  lock.unlock();
  const std::int64_t bytes = ops::node_of(value)->bytes();
  if (kind == stacked_kind_ && bytes > 0) std::memcpy(stacked + row * bytes, source.first, bytes);
}

void Assembly::Column::check(std::int64_t row, std::int64_t index, std::int64_t first_index) const {
  const auto both = [&] { return text("DataLoader: the ", name_, "s of examples ", first_index, " and ", index); };
  if (kinds_[row].shape != kinds_[0].shape) {
    fail<ShapeError>(both(), " have the shapes ", kinds_[0].shape, " and ", kinds_[row].shape,
                     "; resize, crop or pad them to one, or give the loader a collate function");
  }
  if (kinds_[row].dtype != kinds_[0].dtype)
    fail<DTypeError>(both(), " are ", kinds_[0].dtype, " and ", kinds_[row].dtype, "; convert them to one dtype");
}

Tensor Assembly::Column::take(const Schedule& schedule) {
  const ops::Blank stacked = *std::exchange(stacked_, std::nullopt);  // NOLINT(bugprone-unchecked-optional-access)
  return place(stacked.tensor, schedule);
}

Assembly::Assembly(const Schedule& schedule, std::int64_t batch)
    : schedule_(schedule),
      first_position_(schedule.positions(batch).begin),
      errors_(schedule.positions(batch).size()),
      kept_(errors_.size()),
      inputs_("input", rows()),
      targets_("target", rows()) {}

bool Assembly::load(std::int64_t row) noexcept try {
  const std::int64_t index = schedule_.index_at(first_position_ + row);
  const LoadingScope scope(mix(schedule_.seed, first_position_ + row));
  Example example = schedule_.dataset->get(index);
  if (is_kept(example)) {
    eval();  // Here, beside the other workers.
    kept_[row] = std::move(example);
  } else {
    inputs_.put(row, example.input, index);
    targets_.put(row, example.target, index);
  }
  return true;
} catch (...) {
  errors_[row] = std::current_exception();
  return false;
}

Batch Assembly::collated() {
  const LoadingScope scope(mix(~schedule_.seed, first_position_));
  const std::vector<Example> examples = std::move(kept_);
  Batch batch = schedule_.collate ? schedule_.collate(examples) : schedule_.dataset->collate_extras(examples);
  for (Tensor* part : {&batch.inputs, &batch.targets}) *part = place(*part, schedule_);
  eval();
  return batch;
}

void Assembly::finish() noexcept try {
  const std::int64_t first_index = schedule_.index_at(first_position_);
  const bool collates = is_kept(kept_[0]);
  for (std::int64_t row = 0; row < rows(); ++row) {
    if (errors_[row]) std::rethrow_exception(errors_[row]);
    const std::int64_t index = schedule_.index_at(first_position_ + row);
    if (is_kept(kept_[row]) != collates)
      fail<ValueError>("DataLoader: examples ", first_index, " and ", index, " differ in their structure");
    for (const Column* column : {&inputs_, &targets_}) column->check(row, index, first_index);
  }
  batch_ = collates ? collated() : Batch{inputs_.take(schedule_), targets_.take(schedule_)};
} catch (...) {
  error_ = std::current_exception();
}

Batch Assembly::result() const {
  if (error_) std::rethrow_exception(error_);
  return batch_;
}

}  // namespace frit::data
