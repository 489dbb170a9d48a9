#include "backends/vulkan/backend.hpp"

#include "backends/codegen/tuning/conversions.hpp"
#include "backends/codegen/tuning/tuner.hpp"
#include "backends/vulkan/capabilities.hpp"
#include "backends/vulkan/downloads.hpp"
#include "backends/vulkan/survey.hpp"
#include "backends/vulkan/transfers.hpp"
#include "core/interrupt.hpp"
#include "core/settings.hpp"

namespace frit::vulkan {
namespace {

class GpuBackend final : public kernel::Backend {
 public:
  GpuBackend(Device device, const Adapter& adapter)
      : context_(device, adapter),
        capabilities_(context_.gpu.features, profile_of(context_.gpu).target),
        memory_(device, memory_source()),
        transfers_(context_.queue, context_.allocator),
        tuner_({*this, std::bind_front(&GpuBackend::compile_trial, this)}, device, context_.gpu.identity()) {}

  [[nodiscard]] const kernel::Capabilities& capabilities() const override { return capabilities_; }
  kernel::MemoryPool& memory() override { return memory_; }

  [[nodiscard]] kernel::Block part_of(const kernel::Block& block, std::int64_t offset) const override {
    return {.handle = block.handle, .capacity = block.capacity - offset, .offset = offset};
  }

  void upload(const kernel::Block& target, const void* source, std::int64_t bytes) override {
    if (bytes > 0)
      transfers_.upload(Allocation::of(target), target.offset, static_cast<const std::byte*>(source), bytes);
  }

  void download(void* target, const kernel::Block& source, std::int64_t offset, std::int64_t bytes) override {
    await_long_work();
    if (bytes > 0)
      transfers_.download(static_cast<std::byte*>(target), Allocation::of(source), source.offset + offset, bytes);
  }

  std::unique_ptr<kernel::Download> start_download(const kernel::Block& source, std::int64_t bytes) override {
    return downloads_.start(source, bytes);
  }

  std::unique_ptr<kernel::Executable> compile(std::vector<kernel::Batch> batches, int slots) override {
    Profile profile = profile_for(batches);
    if (settings().vulkan_tuning) profile.target.tile_speeds = tuner_.speeds_for(batches, profile.target.matrices);
    return vulkan::compile(context_, profile, batches, slots);
  }

  void synchronize() override {
    await_long_work();
    context_.queue.finish();
  }

  std::unique_ptr<kernel::FaultLog> fault_log(int checks) override { return context_.fault_logs.take(checks); }

 private:
  // Only a program with 16-bit floats pays for the survey. The others' kernels never depend on it.
  Profile profile_for(const std::vector<kernel::Batch>& batches) {
    Profile profile = profile_of(context_.gpu);
    if (!codegen::uses_dtype(batches, float16) && !codegen::uses_dtype(batches, bfloat16)) {
      profile.target.matrices = {};
      profile.extensions.converts_float16 = profile.extensions.converts_bfloat16 = false;
      return profile;
    }
    const std::scoped_lock lock(survey_mutex_);
    if (!surveyed_) surveyed_ = survey(context_, *this, profile);
    return *surveyed_;
  }

  std::unique_ptr<kernel::Executable> compile_trial(const std::vector<kernel::Batch>& batches, int slots,
                                                    const codegen::TileSpeeds& speeds) {
    Profile profile = profile_for(batches);
    profile.target.tile_speeds = speeds;
    return vulkan::compile(context_, profile, batches, slots);
  }

  void await_long_work() {
    std::uint64_t submission = 0;
    wait_interruptibly(context_.unawaited_work, [&] {
      if (submission == 0) {
        const std::scoped_lock lock(context_.queue.mutex());
        submission = context_.queue.submit();
      }
      return context_.queue.has_finished(submission);
    });
    context_.unawaited_work = 0;
  }

  kernel::MemoryPool::Source memory_source() {
    const auto allocate = [this](std::int64_t bytes) -> void* {
      std::optional<Allocation> made = context_.allocator.try_allocate(bytes, Usage::Tensor);
      if (!made) {
        context_.queue.finish();  // Frees the blocks that kernels were still using.
        made = context_.allocator.try_allocate(bytes, Usage::Tensor);
      }
      return made ? new Allocation(*made) : nullptr;
    };
    const auto release = [this](const kernel::Block& block) {
      const std::scoped_lock lock(context_.queue.mutex());
      context_.queue.when_finished([this, allocation = std::shared_ptr<Allocation>(&Allocation::of(block))] {
        context_.allocator.release(*allocation);
      });
      context_.queue.collect();
    };
    return {.allocate = allocate,
            .release = release,
            .largest_block = context_.gpu.features.largest_buffer,
            .capacity = INT64_MAX};
  }

  Context context_;
  Capabilities capabilities_;
  kernel::MemoryPool memory_;
  Transfers transfers_;
  Downloads downloads_{context_.queue, context_.allocator};
  codegen::Tuner tuner_;
  std::mutex survey_mutex_;
  std::optional<Profile> surveyed_;
};

}  // namespace

std::vector<DeviceInfo> describe_devices() try {
  std::vector<DeviceInfo> result;
  for (const Adapter& adapter : adapters()) {
    result.push_back({.device = Device(DeviceKind::Vulkan, static_cast<int>(result.size())),
                      .description = static_cast<const char*>(adapter.properties.deviceName),
                      .software = adapter.is_software()});
  }
  return result;
} catch (const DeviceError& error) {
  return {{.device = Device(DeviceKind::Vulkan), .description = error.what(), .available = false}};
}

std::unique_ptr<kernel::Backend> open_device(Device device) {
  const std::vector<DeviceInfo> all = describe_devices();
  if (!all[0].available) fail<DeviceError>(device, " is not available: ", all[0].description);
  if (device.index() >= std::ssize(all))
    fail<DeviceError>("there is no device ", device, "; the last is ", all.back().device);
  return std::make_unique<GpuBackend>(device, adapters()[device.index()]);
}

}  // namespace frit::vulkan
