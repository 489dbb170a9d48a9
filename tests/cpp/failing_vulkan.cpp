// Stands in for the Vulkan loader, and passes each call on to the real one, until a test makes the driver fail.
#define VK_NO_PROTOTYPES
#include <dlfcn.h>
#include <vulkan/vulkan_core.h>

#include <cstdint>
#include <cstdlib>
#include <string_view>

namespace {

PFN_vkGetDeviceProcAddr real_find_for_device;
PFN_vkQueueSubmit real_submit;
PFN_vkAllocateMemory real_allocate;

bool fails_with(std::string_view failure) {
  const char* const wanted = std::getenv("VULKAN_FAILURE");
  return wanted != nullptr && wanted == failure;
}

VkResult submit(VkQueue queue, std::uint32_t count, const VkSubmitInfo* submissions, VkFence fence) {
  return fails_with("lost") ? VK_ERROR_DEVICE_LOST : real_submit(queue, count, submissions, fence);
}

VkResult allocate(VkDevice device, const VkMemoryAllocateInfo* info, const VkAllocationCallbacks* callbacks,
                  VkDeviceMemory* memory) {
  return fails_with("full") ? VK_ERROR_OUT_OF_DEVICE_MEMORY : real_allocate(device, info, callbacks, memory);
}

template <class Function>
PFN_vkVoidFunction replaced(PFN_vkVoidFunction found, Function& real, Function own) {
  real = reinterpret_cast<Function>(found);
  return reinterpret_cast<PFN_vkVoidFunction>(own);
}

PFN_vkVoidFunction find_for_device(VkDevice device, const char* name) {
  const PFN_vkVoidFunction found = real_find_for_device(device, name);
  return name == std::string_view("vkAllocateMemory") ? replaced(found, real_allocate, allocate) : found;
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance,
                                                                                   const char* name) {
  static const auto real_find =
      reinterpret_cast<PFN_vkGetInstanceProcAddr>(dlsym(dlopen(REAL_LOADER, RTLD_NOW), "vkGetInstanceProcAddr"));
  const PFN_vkVoidFunction found = real_find(instance, name);
  if (name == std::string_view("vkQueueSubmit")) return replaced(found, real_submit, submit);
  if (name == std::string_view("vkGetDeviceProcAddr")) return replaced(found, real_find_for_device, find_for_device);
  return found;
}
