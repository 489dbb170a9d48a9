#include "data/assembly.hpp"

#include <cstring>

#include "data/dataset.hpp"
#include "frit/autocast.hpp"
#include "frit/autograd.hpp"
#include "frit/ops/manipulation.hpp"
#include "frit/settings.hpp"
#include "kernel/backend.hpp"
#include "kernel/background_upload.hpp"
#include "ops/array/creation.hpp"
#include "random/generator.hpp"

namespace frit::data {
namespace {

// Gives an example the same settings on every thread, the caller's too.
class ExampleScope {
 public:
  explicit ExampleScope(std::uint64_t seed) : generator_(seed) {
    set_default_device(Device());
    set_autocast_dtype(std::nullopt);
    set_num_threads(1);
  }
  ExampleScope(const ExampleScope&) = delete;
  ExampleScope& operator=(const ExampleScope&) = delete;
  ~ExampleScope() {
    set_default_device(device_);
    set_autocast_dtype(autocast_);
    set_num_threads(threads_);
  }

 private:
  random::Generator generator_;
  random::StandIn stand_in_{generator_};
  NoGrad no_grad_;
  Device device_ = default_device();
  std::optional<DType> autocast_ = autocast_dtype();
  int threads_ = num_threads();
};

// A worker has time to wait for a copy that runs beside the device's kernels. A small one is over too soon to matter.
Tensor copy_to_device(const ops::Blank& batch, Device device, bool on_worker) {
  constexpr std::int64_t least_background_bytes = 256 << 10;
  const graph::Node& source = *ops::node_of(batch.tensor);
  ops::check_placement("DataLoader", device, source.dtype);
  kernel::Backend& backend = kernel::backend(device);
  auto* const uploader = dynamic_cast<kernel::BackgroundUploader*>(&backend);
  if (!on_worker || uploader == nullptr || source.bytes() < least_background_bytes)
    return ops::upload(batch.data, source.shape, source.dtype, device);
  kernel::BufferRef buffer = backend.memory().allocate(source.bytes());
  uploader->upload_in_background(buffer->block(), batch.data, source.bytes());
  return ops::wrap(graph::make_ready(source.shape, source.dtype, device, std::move(buffer)));
}

}  // namespace

void Assembly::Column::put(std::int64_t row, const Tensor& value, std::int64_t index) {
  if (!value.defined()) fail<ValueError>("DataLoader: the ", name_, " of example ", index, " is undefined");
  const Kind& kind = kinds_[row] = {value.shape(), value.dtype()};
  const bool dense = is_dense(kind.shape, layout_of(*ops::node_of(value)).strides);
  const ops::HostView source = ops::host_view(dense ? value : contiguous(value));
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
                     "; resize, crop or pad them to one");
  }
  if (kinds_[row].dtype != kinds_[0].dtype)
    fail<DTypeError>(both(), " are ", kinds_[0].dtype, " and ", kinds_[row].dtype, "; convert them to one dtype");
}

Tensor Assembly::Column::take(const Schedule& schedule) {
  const ops::Blank stacked = *std::exchange(stacked_, std::nullopt);  // NOLINT(bugprone-unchecked-optional-access)
  return kernel::is_in_host_memory(schedule.device) ? stacked.tensor
                                                    : copy_to_device(stacked, schedule.device, schedule.has_workers);
}

Assembly::Assembly(const Schedule& schedule, std::int64_t batch)
    : schedule_(schedule),
      first_position_(schedule.positions(batch).begin),
      errors_(schedule.positions(batch).size()),
      inputs_("input", rows()),
      targets_("target", rows()) {}

bool Assembly::load(std::int64_t row) noexcept try {
  const std::int64_t index = schedule_.index_at(first_position_ + row);
  const ExampleScope scope(mix(schedule_.seed, first_position_ + row));
  const Example example = schedule_.dataset->get(index);
  inputs_.put(row, example.input, index);
  targets_.put(row, example.target, index);
  return true;
} catch (...) {
  errors_[row] = std::current_exception();
  return false;
}

void Assembly::finish() noexcept try {
  for (std::int64_t row = 0; row < rows(); ++row) {
    if (errors_[row]) std::rethrow_exception(errors_[row]);
    for (const Column* column : {&inputs_, &targets_})
      column->check(row, schedule_.index_at(first_position_ + row), schedule_.index_at(first_position_));
  }
  batch_ = {inputs_.take(schedule_), targets_.take(schedule_)};
} catch (...) {
  error_ = std::current_exception();
}

Batch Assembly::result() const {
  if (error_) std::rethrow_exception(error_);
  return batch_;
}

}  // namespace frit::data
