#include "backends/webgpu/backend.hpp"

#include <algorithm>
#include <cstring>

#include "backends/codegen/tuning/conversions.hpp"
#include "backends/codegen/tuning/tuner.hpp"
#include "backends/webgpu/downloads.hpp"
#include "backends/webgpu/executable.hpp"
#include "core/interrupt.hpp"
#include "core/settings.hpp"
#include "core/text.hpp"

namespace frit::webgpu {
namespace {

constexpr const char* no_adapter =
    "no Vulkan, Metal or DirectX 12 adapter was found; install the GPU's driver, or use the cpu";

WGPUBuffer buffer_of(const kernel::Block& block) { return static_cast<WGPUBuffer>(block.handle); }

class GpuBackend final : public kernel::Backend {
 public:
  GpuBackend(Device device, const Adapter& adapter)
      : context_(device, adapter),
        gpu_(context_.gpu),
        memory_(device, memory_source()),
        tuner_({*this, std::bind_front(&GpuBackend::compile_with, this)}, device,
               text(adapter.description, ", ", adapter.driver, ", ", gpu_.limits().maxComputeWorkgroupStorageSize,
                    " bytes")) {}

  [[nodiscard]] const kernel::Capabilities& capabilities() const override { return context_.capabilities; }
  kernel::MemoryPool& memory() override { return memory_; }

  void upload(const kernel::Block& target, const void* source, std::int64_t bytes) override {
    const std::scoped_lock lock(gpu_.mutex());
    const std::int64_t whole = bytes / 4 * 4;
    gpu_.write({buffer_of(target), 0, whole}, source);
    if (whole == bytes) return;
    std::uint32_t tail = 0;
    std::memcpy(&tail, static_cast<const std::byte*>(source) + whole, bytes - whole);
    gpu_.write({buffer_of(target), whole, 4}, &tail);
  }

  void download(void* target, const kernel::Block& source, std::int64_t offset, std::int64_t bytes) override {
    await_long_work();
    const std::scoped_lock lock(gpu_.mutex());
    for (std::int64_t done = 0; done < bytes;) {
      const std::int64_t skipped = (offset + done) % 4;
      const std::int64_t count = std::min(bytes - done, Gpu::readback_bytes - skipped);
      gpu_.read({buffer_of(source), offset + done - skipped, round_up(skipped + count, 4)},
                [&](const std::byte* mapped) {
                  std::memcpy(static_cast<std::byte*>(target) + done, mapped + skipped, count);
                });
      done += count;
    }
  }

  std::unique_ptr<kernel::Download> start_download(const kernel::Block& source, std::int64_t bytes) override {
    return webgpu::start_download(gpu_, buffer_of(source), bytes);
  }

  std::unique_ptr<kernel::Executable> compile(std::vector<kernel::Batch> batches, int slots) override {
    return compile_with(batches, slots,
                        settings().webgpu_tuning ? tuner_.speeds_for(batches, {}) : codegen::TileSpeeds());
  }

  void synchronize() override {
    await_long_work();
    gpu_.finish();
  }

  std::unique_ptr<kernel::FaultLog> fault_log(int checks) override { return context_.fault_logs.take(checks); }

 private:
  std::unique_ptr<kernel::Executable> compile_with(const std::vector<kernel::Batch>& batches, int slots,
                                                   const codegen::TileSpeeds& speeds) {
    return webgpu::compile(context_, batches, slots, speeds,
                           gpu_.has_float16() && codegen::uses_dtype(batches, float16) && converts_float16());
  }

  bool converts_float16() {
    const std::scoped_lock lock(conversion_mutex_);
    if (!converts_float16_) {
      converts_float16_ = codegen::converts_rightly(*this, float16, [&](const auto& batches, int slots, bool natively) {
        return webgpu::compile(context_, batches, slots, {}, natively);
      });
    }
    return *converts_float16_;
  }

  void await_long_work() {
    std::uint64_t submission = 0;
    wait_interruptibly(context_.unawaited_work, [&] {
      if (submission == 0) {
        const std::scoped_lock lock(gpu_.mutex());
        submission = gpu_.flush();
      }
      return gpu_.has_finished(submission);
    });
    context_.unawaited_work = 0;
  }

  kernel::MemoryPool::Source memory_source() {
    constexpr std::uint64_t largest = std::uint64_t{1} << 35;  // 2^32 of the widest element.
    const auto allocate = [this](std::int64_t bytes) -> void* {
      const std::scoped_lock lock(gpu_.mutex());
      return gpu_.create_buffer(bytes, Usage::Storage);
    };
    const auto release = [this](const kernel::Block& block) {
      const std::scoped_lock lock(gpu_.mutex());
      gpu_.flush();  // A staged write or a held kernel must not outlive its buffer.
      Gpu::destroy_buffer(buffer_of(block));
    };
    return {.allocate = allocate,
            .release = release,
            .largest_block = static_cast<std::int64_t>(std::min(gpu_.limits().maxBufferSize, largest)) / 256 * 256,
            .capacity = INT64_MAX};
  }

  Context context_;
  Gpu& gpu_;
  kernel::MemoryPool memory_;
  codegen::Tuner tuner_;
  std::mutex conversion_mutex_;
  std::optional<bool> converts_float16_;
};

}  // namespace

std::vector<DeviceInfo> describe_devices() {
  std::vector<DeviceInfo> result;
  for (const Adapter& adapter : adapters()) {
    result.push_back({.device = Device(DeviceKind::WebGpu, static_cast<int>(result.size())),
                      .description = adapter.description,
                      .software = adapter.software});
  }
  if (result.empty())
    result.push_back({.device = Device(DeviceKind::WebGpu), .description = no_adapter, .available = false});
  return result;
}

std::unique_ptr<kernel::Backend> open_device(Device device) {
  if (adapters().empty()) fail<DeviceError>(device, " is not available: ", no_adapter);
  if (device.index() >= std::ssize(adapters())) {
    fail<DeviceError>("there is no device ", device, "; the last is webgpu:", adapters().size() - 1);
  }
  return std::make_unique<GpuBackend>(device, adapters()[device.index()]);
}

}  // namespace frit::webgpu
