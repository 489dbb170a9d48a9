#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>

#include "backends/cpu/backend.hpp"
#include "backends/cuda/backend.hpp"
#include "backends/vulkan/backend.hpp"
#include "backends/webgpu/backend.hpp"
#include "core/os.hpp"
#include "core/settings.hpp"
#include "core/text.hpp"

namespace frit {
namespace {

constexpr std::size_t kinds = 4;
constexpr std::size_t devices_per_kind = 256;

// Back ends are never closed: tensors with static lifetime may outlive anything else.
std::array<std::array<std::atomic<kernel::Backend*>, devices_per_kind>, kinds> opened;
std::array<std::mutex, kinds> opening;

std::unique_ptr<kernel::Backend> open(Device device) {
  os::watch_for_fork();
  if (device.kind() == DeviceKind::Cuda) return cuda::open_device(device);
  if (device.kind() == DeviceKind::Vulkan) return vulkan::open_device(device);
  return device.is_cpu() ? cpu::open_device() : webgpu::open_device(device);
}

}  // namespace

kernel::Backend& kernel::backend(Device device) {
  os::check_not_forked();
  const auto kind = static_cast<std::size_t>(device.kind());
  std::atomic<Backend*>& entry = opened[kind][device.index()];
  if (entry.load() == nullptr) {
    const std::scoped_lock lock(opening[kind]);
    if (entry.load() == nullptr) entry = open(device).release();
  }
  return *entry;
}

std::vector<Device> kernel::open_devices() {
  std::vector<Device> result;
  for (std::size_t kind = 0; kind < kinds; ++kind) {
    for (std::size_t index = 0; index < devices_per_kind; ++index) {
      if (opened[kind][index].load() != nullptr)
        result.emplace_back(static_cast<DeviceKind>(kind), static_cast<int>(index));
    }
  }
  return result;
}

// Recording for the CPU opens nothing, so a forked child may still do it.
const kernel::Capabilities& kernel::capabilities(Device device) {
  return device.is_cpu() ? cpu::capabilities() : backend(device).capabilities();
}

const kernel::CrossCompiler* kernel::cross_compiler() {
  const int architecture = settings().cuda_precompile.load(std::memory_order_relaxed);
  return architecture != 0 ? &cuda::cross_compiler(architecture) : nullptr;
}

bool supports(Device device, DType dtype) {
  return (dtype != float64 && dtype != complex128) || kernel::capabilities(device).has_float64;
}

std::optional<DType> mixed_precision_dtype(Device device) {
  for (const DType dtype : {bfloat16, float16}) {
    if (kernel::capabilities(device).multiplies_fast(dtype)) return dtype;
  }
  return std::nullopt;
}

// Vulkan and WebGPU also list a machine's built-in graphics, which would hold its other GPUs back.
std::vector<Device> detail::devices_like(Device device) {
  const std::vector<DeviceInfo> all = devices();
  const std::string& model = std::ranges::find(all, device, &DeviceInfo::device)->description;
  std::vector<Device> alike;
  for (const DeviceInfo& info : all) {
    if (info.available && info.device.kind() == device.kind() &&
        (device.kind() == DeviceKind::Cuda || info.description == model))
      alike.push_back(info.device);
  }
  return alike;
}

std::vector<DeviceInfo> devices() {
  std::vector<DeviceInfo> result{cpu::describe_device()};
  for (DeviceInfo& gpu : cuda::describe_devices()) result.push_back(std::move(gpu));
  for (DeviceInfo& gpu : vulkan::describe_devices()) result.push_back(std::move(gpu));
  for (DeviceInfo& adapter : webgpu::describe_devices()) result.push_back(std::move(adapter));
  return result;
}

Device best_device() {
  for (const DeviceInfo& info : devices()) {
    if (info.available && !info.software && !info.device.is_cpu()) return info.device;
  }
  return {};
}

}  // namespace frit
