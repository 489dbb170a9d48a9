#pragma once

#include <algorithm>

#include "backends/vulkan/adapter.hpp"
#include "core/text.hpp"

namespace frit::vulkan {

// An open device. It is never closed.
struct Gpu {
  Gpu(Device device, const Adapter& chosen) : Gpu(device, chosen, open_adapter(chosen, device)) {}

  void check(VkResult result, std::string_view doing) const { vulkan::check(result, name, doing); }
  [[nodiscard]] const VkPhysicalDeviceLimits& limits() const { return adapter.properties.limits; }
  // The most that one dispatch's arguments may take.
  [[nodiscard]] std::int64_t uniform_bytes() const {
    return std::min<std::int64_t>(limits().maxUniformBufferRange, 1 << 16);
  }
  // Tells this device, its driver and its features from all others, for the kernel cache.
  [[nodiscard]] std::string identity() const;

  Device name;
  const Adapter& adapter;
  VkDevice handle;
  Features features;

 private:
  Gpu(Device device, const Adapter& chosen, OpenDevice opened)
      : name(device), adapter(chosen), handle(opened.handle), features(std::move(opened.features)) {}
};

inline std::string Gpu::identity() const {
  const VkPhysicalDeviceProperties& of = adapter.properties;
  std::string made = text(static_cast<const char*>(of.deviceName), ", Vulkan driver ", of.driverVersion, " without '",
                          features.disabled, "'");
  for (const std::uint8_t byte : of.pipelineCacheUUID) made += text(" ", byte);
  return made;
}

}  // namespace frit::vulkan
