#include "backends/vulkan/api.hpp"

#include "core/os.hpp"
#include "core/text.hpp"

namespace frit::vulkan {
namespace {

#ifdef _WIN32
constexpr const char* loader_file = "vulkan-1.dll";
#elif defined(__APPLE__)
constexpr const char* loader_file = "libvulkan.1.dylib";
#else
constexpr const char* loader_file = "libvulkan.so.1";
#endif

Api open_loader() {
  os::watch_for_fork();
  std::string reason;
  void* const library = os::open_library(loader_file, reason);
  if (library == nullptr) fail<DeviceError>("the Vulkan loader is missing (", reason, "); install the GPU's driver");
  const auto find = reinterpret_cast<PFN_vkGetInstanceProcAddr>(os::find_symbol(library, "vkGetInstanceProcAddr"));
  const VkApplicationInfo application{
      .sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .pEngineName = "frit", .apiVersion = VK_API_VERSION_1_3};
  const VkInstanceCreateInfo info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, .pApplicationInfo = &application};
  VkInstance instance = nullptr;
  if (reinterpret_cast<PFN_vkCreateInstance>(find(nullptr, "vkCreateInstance"))(&info, nullptr, &instance) !=
      VK_SUCCESS)
    fail<DeviceError>("no Vulkan driver was found; install the GPU's driver");
  return {find, instance};
}

}  // namespace

const Api& api() {
  static const Api functions = open_loader();
  return functions;
}

void check(VkResult result, Device device, std::string_view doing) {
  if (result >= VK_SUCCESS) return;
  if (result == VK_ERROR_DEVICE_LOST)
    fail<DeviceLost>(device, " was lost, and its tensors with it; restart the program");
  if (result == VK_ERROR_OUT_OF_DEVICE_MEMORY || result == VK_ERROR_OUT_OF_HOST_MEMORY)
    fail<OutOfMemory>("out of memory on ", device, " while ", doing);
  fail<DeviceError>(device, " failed while ", doing, ", with Vulkan's error ", static_cast<int>(result));
}

}  // namespace frit::vulkan
