// Stands in for the WebGPU back end in a build that leaves it out.
#include "backends/webgpu/backend.hpp"
#include "core/text.hpp"

namespace frit::webgpu {
namespace {

constexpr const char* reason = "frit was built with FRIT_WEBGPU=OFF";

}  // namespace

std::vector<DeviceInfo> describe_devices() {
  return {{.device = Device(DeviceKind::WebGpu), .description = reason, .available = false}};
}

std::unique_ptr<kernel::Backend> open_device(Device device) {
  fail<DeviceError>(device, " is not available: ", reason);
}

}  // namespace frit::webgpu
