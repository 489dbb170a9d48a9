#pragma once

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include <string_view>
#include <vector>

#include "frit/device.hpp"

// The Vulkan loader, which is opened at run time, and the one instance.
namespace frit::vulkan {

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define FRIT_VULKAN_FUNCTION(name) PFN_##name name = reinterpret_cast<PFN_##name>(find(#name))

struct Api {
  PFN_vkGetInstanceProcAddr vkGetInstanceProcAddr;
  VkInstance instance;

  [[nodiscard]] PFN_vkVoidFunction find(const char* name) const { return vkGetInstanceProcAddr(instance, name); }

  FRIT_VULKAN_FUNCTION(vkEnumeratePhysicalDevices);
  FRIT_VULKAN_FUNCTION(vkEnumerateDeviceExtensionProperties);
  FRIT_VULKAN_FUNCTION(vkGetPhysicalDeviceProperties2);
  FRIT_VULKAN_FUNCTION(vkGetPhysicalDeviceFeatures2);
  FRIT_VULKAN_FUNCTION(vkGetPhysicalDeviceMemoryProperties);
  FRIT_VULKAN_FUNCTION(vkGetPhysicalDeviceQueueFamilyProperties);
  FRIT_VULKAN_FUNCTION(vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR);
  FRIT_VULKAN_FUNCTION(vkCreateDevice);
  FRIT_VULKAN_FUNCTION(vkGetDeviceProcAddr);
  FRIT_VULKAN_FUNCTION(vkGetDeviceQueue);
  FRIT_VULKAN_FUNCTION(vkGetBufferDeviceAddress);
  FRIT_VULKAN_FUNCTION(vkCreateSemaphore);
  FRIT_VULKAN_FUNCTION(vkGetSemaphoreCounterValue);
  FRIT_VULKAN_FUNCTION(vkWaitSemaphores);
  FRIT_VULKAN_FUNCTION(vkQueueSubmit);
  FRIT_VULKAN_FUNCTION(vkCreateCommandPool);
  FRIT_VULKAN_FUNCTION(vkAllocateCommandBuffers);
  FRIT_VULKAN_FUNCTION(vkBeginCommandBuffer);
  FRIT_VULKAN_FUNCTION(vkEndCommandBuffer);
  FRIT_VULKAN_FUNCTION(vkCreateDescriptorSetLayout);
  FRIT_VULKAN_FUNCTION(vkCreateDescriptorPool);
  FRIT_VULKAN_FUNCTION(vkAllocateDescriptorSets);
  FRIT_VULKAN_FUNCTION(vkUpdateDescriptorSets);
  FRIT_VULKAN_FUNCTION(vkCreatePipelineLayout);
  FRIT_VULKAN_FUNCTION(vkCreateShaderModule);
  FRIT_VULKAN_FUNCTION(vkDestroyShaderModule);
  FRIT_VULKAN_FUNCTION(vkCreatePipelineCache);
  FRIT_VULKAN_FUNCTION(vkGetPipelineCacheData);
  FRIT_VULKAN_FUNCTION(vkDestroyPipelineCache);
  FRIT_VULKAN_FUNCTION(vkCreateComputePipelines);
  FRIT_VULKAN_FUNCTION(vkDestroyPipeline);
  FRIT_VULKAN_FUNCTION(vkCreateQueryPool);
  FRIT_VULKAN_FUNCTION(vkGetQueryPoolResults);
  FRIT_VULKAN_FUNCTION(vkDestroyQueryPool);
  FRIT_VULKAN_FUNCTION(vkCmdBindPipeline);
  FRIT_VULKAN_FUNCTION(vkCmdBindDescriptorSets);
  FRIT_VULKAN_FUNCTION(vkCmdDispatch);
  FRIT_VULKAN_FUNCTION(vkCmdPipelineBarrier);
  FRIT_VULKAN_FUNCTION(vkCmdCopyBuffer);
  FRIT_VULKAN_FUNCTION(vkCmdFillBuffer);
  FRIT_VULKAN_FUNCTION(vkCmdResetQueryPool);
  FRIT_VULKAN_FUNCTION(vkCmdWriteTimestamp);
};

#undef FRIT_VULKAN_FUNCTION

// Raises `DeviceError` if there is no loader, or no driver.
const Api& api();

// Raises `DeviceLost`, `OutOfMemory` or `DeviceError` for a failure.
void check(VkResult result, Device device, std::string_view doing);

// Vulkan's lists take two calls: `list(&count, items)`, first without items.
template <class Item, class List>
std::vector<Item> listed(const List& list, const Item& blank = {}) {
  std::uint32_t count = 0;
  list(&count, static_cast<Item*>(nullptr));
  std::vector<Item> items(count, blank);
  list(&count, items.data());
  items.resize(count);
  return items;
}

}  // namespace frit::vulkan
