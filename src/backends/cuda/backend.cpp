#include "backends/cuda/backend.hpp"

#include "backends/cuda/compiler.hpp"
#include "backends/cuda/copy_stream.hpp"
#include "backends/cuda/executable.hpp"
#include "backends/cuda/side_stream.hpp"
#include "kernel/background_upload.hpp"

namespace frit::cuda {
namespace {

// A kernel's addresses and arguments have to fit its parameters.
constexpr kernel::Limits cuda_limits{.max_bindings = 256, .heavy = kernel::HeavyStyle::Library};

class CudaBackend final : public kernel::Backend, public kernel::BackgroundUploader, public SideStream {
 public:
  explicit CudaBackend(Device device) : context_(device), gpu_(context_.gpu), memory_(device, memory_source()) {
    const Gpu::Lock lock(gpu_);
    context_.fault_flag = Gpu::allocate(4);
    if (context_.fault_flag == nullptr) fail<OutOfMemory>("out of memory on ", device, " while opening it");
    clear_fault_flag();
  }

  [[nodiscard]] kernel::Limits limits() const override { return cuda_limits; }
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
    const Gpu::Lock lock(gpu_);
    gpu_.download(target, static_cast<const std::byte*>(source.handle) + offset, bytes);
  }

  std::unique_ptr<kernel::Executable> compile(std::vector<kernel::Batch> batches, int slots) override {
    return cuda::compile(context_, batches, slots);
  }

  void synchronize() override {
    const Gpu::Scope scope(gpu_);
    gpu_.synchronize();
  }

  // Others are asked to order their work before the default stream.
  void synchronize_with_others() override {
    const Gpu::Scope scope(gpu_);
    check(driver().cuStreamSynchronize(CU_STREAM_LEGACY), "waiting");
    gpu_.synchronize();
  }

  bool take_fault() override {
    const Gpu::Lock lock(gpu_);
    if (!std::exchange(context_.may_have_fault, false)) return false;
    std::uint32_t flag = 0;
    gpu_.download(&flag, context_.fault_flag, sizeof(flag));
    if (flag != 0) clear_fault_flag();
    return flag != 0;
  }

 private:
  [[nodiscard]] Gpu& gpu() const override { return gpu_; }

  void clear_fault_flag() {
    check(driver().cuMemsetD32Async(device_pointer(context_.fault_flag), 0, 1, gpu_.stream()), "clearing a flag");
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
  kernel::MemoryPool memory_;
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
  for (int index = 0; index < std::ssize(result); ++index)
    result[index] = {.device = Device(DeviceKind::Cuda, index), .description = device_name(index)};
  return result;
}

std::unique_ptr<kernel::Backend> open_device(Device device) {
  if (const std::string reason = obstacles(); !reason.empty()) fail<DeviceError>(device, " is not available: ", reason);
  if (device.index() >= device_count())
    fail<DeviceError>("there is no device ", device, "; the last is cuda:", device_count() - 1);
  return std::make_unique<CudaBackend>(device);
}

kernel::Precompiler precompiler() { return {cuda_limits, precompile}; }

}  // namespace frit::cuda
