#pragma once

#include <string>

#include "backends/codegen/glsl/dialect.hpp"
#include "backends/vulkan/api.hpp"

namespace frit::vulkan {

// A GPU that has what frit needs: Vulkan 1.2, buffer device addresses and a compute queue.
struct Adapter {
  VkPhysicalDevice handle;
  VkPhysicalDeviceProperties properties;
  std::uint32_t queue_family;
  std::uint32_t timestamp_bits;

  [[nodiscard]] bool is_software() const { return properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU; }
};

// Discrete GPUs first, software last. Raises `DeviceError` if there is none.
const std::vector<Adapter>& adapters();

// The optional features that a device has been opened with.
struct Features {
  codegen::glsl::Extensions extensions;
  codegen::Matrices matrices;  // Without their layout.
  int subgroup_size = 0;       // 0 unless it can be fixed.
  bool can_choose_subgroup_size = false;
  bool keeps_sums_in_registers = false;  // Where the matrices' layout allows it.
  bool has_unified_memory = false;
  bool has_memory_budget = false;
  bool has_timestamps = false;
  std::int64_t largest_buffer = 0;
  std::string disabled;  // The names of those that were turned off.
};

struct OpenDevice {
  VkDevice handle;
  Features features;
};

// With every optional feature that the settings leave on.
OpenDevice open_adapter(const Adapter& adapter, Device device);

}  // namespace frit::vulkan
