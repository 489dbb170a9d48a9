#include "backends/cuda/backend.hpp"

#include <map>

#include "backends/cuda/capabilities.hpp"
#include "backends/cuda/compiler.hpp"
#include "backends/cuda/copy_stream.hpp"
#include "backends/cuda/cudnn.hpp"
#include "backends/cuda/downloads.hpp"
#include "backends/cuda/executable.hpp"
#include "backends/cuda/side_stream.hpp"
#include "core/interrupt.hpp"
#include "core/settings.hpp"
#include "kernel/background_upload.hpp"

namespace frit::cuda {
namespace {

class CudaCrossCompiler final : public kernel::CrossCompiler {
 public:
  explicit CudaCrossCompiler(int architecture) : architecture_(architecture), capabilities_(architecture) {}

  [[nodiscard]] const kernel::Capabilities& capabilities() const override { return capabilities_; }
  void compile(const std::vector<kernel::Batch>& batches, int slots) const override {
    precompile(batches, slots, architecture_);
  }

 private:
  int architecture_;
  Capabilities capabilities_;
};

constexpr std::string_view sharing = "sharing memory with another library";

class CudaBackend final : public kernel::Backend,
                          public kernel::BackgroundUploader,
                          public SideStream,
                          public kernel::StreamOrder {
 public:
  explicit CudaBackend(Device device) : context_(device), gpu_(context_.gpu), memory_(device, memory_source()) {}

  [[nodiscard]] const kernel::Capabilities& capabilities() const override { return capabilities_; }
  [[nodiscard]] std::int64_t settings_key() const override {
    return static_cast<std::int64_t>(settings().cuda_matmul.load());
  }
  kernel::MemoryPool& memory() override { return memory_; }

  void upload(const kernel::Block& target, const void* source, std::int64_t bytes) override {
    const Gpu::Lock lock(gpu_);
    gpu_.upload(target.handle, source, bytes);
  }

  void upload_in_background(const kernel::Block& target, const void* source, std::int64_t bytes) override {
    std::unique_lock lock(copy_stream_mutex_);
    CopyStream& copies = copy_stream_ ? *copy_stream_ : copy_stream_.emplace(gpu_);
    lock.unlock();
    copies.upload(target.handle, source, bytes);
  }

  void download(void* target, const kernel::Block& source, std::int64_t offset, std::int64_t bytes) override {
    await_long_work();
    const Gpu::Lock lock(gpu_);
    gpu_.download(target, static_cast<const std::byte*>(source.handle) + offset, bytes);
  }

  std::unique_ptr<kernel::Download> start_download(const kernel::Block& source, std::int64_t bytes) override {
    return downloads_.start(source.handle, bytes);
  }

  std::unique_ptr<kernel::Executable> compile(std::vector<kernel::Batch> batches, int slots) override {
    return cuda::compile(context_, batches, slots);
  }

  void synchronize() override {
    await_long_work();
    const Gpu::Scope scope(gpu_);
    gpu_.synchronize();
  }

  std::unique_ptr<kernel::FaultLog> fault_log(int checks) override { return context_.fault_logs.take(checks); }

  void put_before(void* stream) override { order(gpu_.stream(), static_cast<CUstream>(stream)); }
  void put_after(void* stream) override { order(static_cast<CUstream>(stream), gpu_.stream()); }

  // The lock keeps these out of a stream capture, which they would spoil.
  void put_before_all() override {
    const Gpu::Lock lock(gpu_);
    if (driver().context_wait_event == nullptr) return gpu_.synchronize();
    const Owned<CUevent> event = make_event(false);
    check(driver().cuEventRecord(event.get(), gpu_.stream()), sharing);
    check(driver().context_wait_event(gpu_.context(), event.get()), sharing);
  }

  void put_after_all() override {
    const Gpu::Lock lock(gpu_);
    if (driver().context_record_event == nullptr) return check(driver().cuCtxSynchronize(), sharing);
    const Owned<CUevent> event = make_event(false);
    check(driver().context_record_event(gpu_.context(), event.get()), sharing);
    check(driver().cuStreamWaitEvent(gpu_.stream(), event.get(), 0), sharing);
  }

 private:
  [[nodiscard]] Gpu& gpu() const override { return gpu_; }

  void order(CUstream first, CUstream second) {
    const Gpu::Scope scope(gpu_);
    const Owned<CUevent> event = make_event(false);
    check(driver().cuEventRecord(event.get(), first), sharing);
    check(driver().cuStreamWaitEvent(second, event.get(), 0), sharing);
  }

  void await_long_work() {
    wait_interruptibly(context_.unawaited_work, [&] {
      const Gpu::Scope scope(gpu_);
      return driver().cuStreamQuery(gpu_.stream()) != CUDA_ERROR_NOT_READY;
    });
    context_.unawaited_work = 0;
  }

  kernel::MemoryPool::Source memory_source() {
    const auto allocate = [this](std::int64_t bytes) {
      const Gpu::Lock lock(gpu_);
      return Gpu::allocate(bytes);
    };
    const auto release = [this](const kernel::Block& block) {
      const Gpu::Lock lock(gpu_);
      gpu_.release(block.handle);
    };
    return {.allocate = allocate, .release = release, .largest_block = gpu_.total_memory(), .capacity = INT64_MAX};
  }

  Context context_;
  Gpu& gpu_;
  Capabilities capabilities_{gpu_.architecture(), cudnn::version()};
  kernel::MemoryPool memory_;
  Downloads downloads_{gpu_};
  std::mutex copy_stream_mutex_;
  std::optional<CopyStream> copy_stream_;  // Made on first use.
};

// Everything that stands in the way, or an empty string.
std::string obstacles() {
  std::string found;
  for (void (*const require)() : {+[] { driver(); }, require_nvrtc, require_cublas, require_cudnn}) {
    try {
      require();
    } catch (const DeviceError& error) {
      append_item(found, error.what(), "; ");
    }
  }
  return found;
}

int device_count() {
  int count = 0;
  check(driver().cuDeviceGetCount(&count), "counting devices");
  return count;
}

}  // namespace

std::vector<DeviceInfo> describe_devices() {
  if (const std::string reason = obstacles(); !reason.empty())
    return {{.device = Device(DeviceKind::Cuda), .description = reason, .available = false}};
  std::vector<DeviceInfo> result(device_count());
  for (int index = 0; index < std::ssize(result); ++index) {
    DeviceInfo& info = result[index] = {.device = Device(DeviceKind::Cuda, index), .description = device_name(index)};
    try {
      require_compilable(device_architecture(index));
    } catch (const DeviceError& error) {
      info.available = false;
      append_item(info.description, error.what(), ": ");
    }
  }
  return result;
}

std::unique_ptr<kernel::Backend> open_device(Device device) {
  if (const std::string reason = obstacles(); !reason.empty()) fail<DeviceError>(device, " is not available: ", reason);
  if (device.index() >= device_count())
    fail<DeviceError>("there is no device ", device, "; the last is cuda:", device_count() - 1);
  if (const DeviceInfo info = describe_devices()[device.index()]; !info.available)
    fail<DeviceError>(device, " is not available: ", info.description);
  return std::make_unique<CudaBackend>(device);
}

const kernel::CrossCompiler& cross_compiler(int architecture) {
  static std::mutex mutex;
  static auto* const all = new std::map<int, CudaCrossCompiler>;  // Plans know them by their addresses.
  const std::scoped_lock lock(mutex);
  return all->try_emplace(architecture, architecture).first->second;
}

}  // namespace frit::cuda
