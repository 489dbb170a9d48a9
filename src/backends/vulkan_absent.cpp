// Stands in for the Vulkan back end in a build that leaves it out.
#include "backends/vulkan/backend.hpp"
#include "core/text.hpp"

namespace frit::vulkan {
namespace {

constexpr const char* reason = "frit was built with FRIT_VULKAN=OFF";

}  // namespace

std::vector<DeviceInfo> describe_devices() {
  return {{.device = Device(DeviceKind::Vulkan), .description = reason, .available = false}};
}

std::unique_ptr<kernel::Backend> open_device(Device device) {
  fail<DeviceError>(device, " is not available: ", reason);
}

}  // namespace frit::vulkan
