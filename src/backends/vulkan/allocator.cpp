// Vulkan Memory Allocator cuts buffers from a few large allocations, of which a driver allows only so many.
#include "backends/vulkan/allocator.hpp"

#define VMA_IMPLEMENTATION
#define VMA_STATIC_VULKAN_FUNCTIONS 0
#define VMA_STATS_STRING_ENABLED 0
#define VMA_VULKAN_VERSION 1002000
#include <vk_mem_alloc.h>

namespace frit::vulkan {
namespace {

VmaAllocationCreateInfo placement(Usage usage, const Features& features) {
  constexpr VkMemoryPropertyFlags for_host = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
  VmaAllocationCreateInfo info{.flags = VMA_ALLOCATION_CREATE_MAPPED_BIT, .requiredFlags = for_host};
  if (usage == Usage::Readback) info.preferredFlags = VK_MEMORY_PROPERTY_HOST_CACHED_BIT;
  if (usage == Usage::Arguments) info.preferredFlags = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
  if (usage != Usage::Tensor) return info;
  // Beyond the budget, drivers move tensors to the host's memory, and everything crawls.
  if (!features.has_unified_memory)
    return {.flags = VMA_ALLOCATION_CREATE_WITHIN_BUDGET_BIT, .requiredFlags = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT};
  info.flags |= VMA_ALLOCATION_CREATE_WITHIN_BUDGET_BIT;
  info.preferredFlags = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT | VK_MEMORY_PROPERTY_HOST_CACHED_BIT;
  return info;
}

}  // namespace

Allocator::Allocator(const Gpu& gpu) : gpu_(gpu) {
  const VmaVulkanFunctions functions{.vkGetInstanceProcAddr = api().vkGetInstanceProcAddr,
                                     .vkGetDeviceProcAddr = api().vkGetDeviceProcAddr};
  VmaAllocatorCreateInfo info{.flags = VMA_ALLOCATOR_CREATE_BUFFER_DEVICE_ADDRESS_BIT,
                              .physicalDevice = gpu.adapter.handle,
                              .device = gpu.handle,
                              .pVulkanFunctions = &functions,
                              .instance = api().instance,
                              .vulkanApiVersion = VK_API_VERSION_1_2};
  if (gpu.features.has_memory_budget) info.flags |= VMA_ALLOCATOR_CREATE_EXT_MEMORY_BUDGET_BIT;
  gpu.check(vmaCreateAllocator(&info, &allocator_), "opening it");
}

std::optional<Allocation> Allocator::try_allocate(std::int64_t bytes, Usage usage) {
  constexpr VkDeviceSize alignment = 256;
  const VkBufferUsageFlags kind =
      usage == Usage::Arguments ? VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT : VK_BUFFER_USAGE_STORAGE_BUFFER_BIT;
  const VkBufferCreateInfo buffer{.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                                  .size = static_cast<VkDeviceSize>(bytes),
                                  .usage = kind | VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT |
                                           VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT};
  const VmaAllocationCreateInfo place = placement(usage, gpu_.features);
  Allocation made;
  VmaAllocationInfo found{};
  const VkResult result =
      vmaCreateBufferWithAlignment(allocator_, &buffer, &place, alignment, &made.buffer, &made.memory, &found);
  if (result == VK_ERROR_OUT_OF_DEVICE_MEMORY || result == VK_ERROR_OUT_OF_HOST_MEMORY) return std::nullopt;
  gpu_.check(result, "allocating");
  const VkBufferDeviceAddressInfo address{.sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO, .buffer = made.buffer};
  made.address = api().vkGetBufferDeviceAddress(gpu_.handle, &address);
  made.mapped = static_cast<std::byte*>(found.pMappedData);
  VkMemoryPropertyFlags flags = 0;
  vmaGetMemoryTypeProperties(allocator_, found.memoryType, &flags);
  made.is_cached = made.mapped != nullptr && (flags & VK_MEMORY_PROPERTY_HOST_CACHED_BIT) != 0;
  return made;
}

Allocation Allocator::allocate(std::int64_t bytes, Usage usage) {
  const std::optional<Allocation> made = try_allocate(bytes, usage);
  if (!made) fail<OutOfMemory>("out of memory on ", gpu_.name, ": it has no room for ", bytes, " bytes of its own");
  return *made;
}

void Allocator::release(const Allocation& allocation) {
  vmaDestroyBuffer(allocator_, allocation.buffer, allocation.memory);
}

}  // namespace frit::vulkan
