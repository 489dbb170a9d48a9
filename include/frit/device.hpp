#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "frit/dtype.hpp"
#include "frit/export.hpp"

namespace frit {

enum class DeviceKind : std::uint8_t { Cpu, Cuda, WebGpu, Vulkan };

/// Names where a tensor lives: "cpu", "cuda[:N]", "vulkan[:N]" or "webgpu[:N]". Naming a device does not open it.
class FRIT_API Device {
 public:
  constexpr Device() = default;
  explicit Device(DeviceKind kind, int index = 0);
  Device(std::string_view name);
  Device(const char* name) : Device(std::string_view(name)) {}
  Device(const std::string& name) : Device(std::string_view(name)) {}

  [[nodiscard]] constexpr DeviceKind kind() const { return kind_; }
  [[nodiscard]] constexpr int index() const { return index_; }
  [[nodiscard]] constexpr bool is_cpu() const { return kind_ == DeviceKind::Cpu; }
  friend constexpr bool operator==(Device, Device) = default;

 private:
  DeviceKind kind_ = DeviceKind::Cpu;
  std::uint8_t index_ = 0;
};

/// The device's name, such as "webgpu:0".
FRIT_API std::string to_string(Device device);

struct DeviceInfo {
  Device device;
  std::string description;  ///< The hardware's name or, if it is not available, the reason.
  bool available = true;
  bool software = false;  ///< A GPU emulated on the CPU.
};

/// Every device of this machine, and one unavailable entry for each kind that has none.
FRIT_API std::vector<DeviceInfo> devices();

/// The fastest device present. It is never a software GPU.
FRIT_API Device best_device();

/// The device on which this thread creates tensors unless told otherwise; at first the CPU.
FRIT_API Device default_device();

/// Sets `default_device()` for this thread.
FRIT_API void set_default_device(Device device);

/// Whether tensors of `dtype` can live on `device`.
FRIT_API bool supports(Device device, DType dtype);

/// The 16-bit float that `device` multiplies on tensor cores, for `Autocast`: bfloat16 if it has both, and none if
/// neither is faster than float32.
FRIT_API std::optional<DType> mixed_precision_dtype(Device device);

namespace detail {
// The available devices that can share a job evenly with `device`, which is one of them.
FRIT_API std::vector<Device> devices_like(Device device);
}  // namespace detail

}  // namespace frit
