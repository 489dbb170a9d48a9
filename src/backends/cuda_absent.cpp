// Stands in for the CUDA back end in a build that did not find its headers.
#include "backends/cuda/backend.hpp"
#include "core/text.hpp"

namespace frit::cuda {
namespace {

constexpr const char* reason =
    "frit was built without the headers of CUDA 12.1 and cuDNN 9.4 or later; NVIDIA GPUs work through vulkan";

}  // namespace

std::vector<DeviceInfo> describe_devices() {
  return {{.device = Device(DeviceKind::Cuda), .description = reason, .available = false}};
}

std::unique_ptr<kernel::Backend> open_device(Device device) {
  fail<DeviceError>(device, " is not available: ", reason);
}

const kernel::CrossCompiler& cross_compiler(int) { fail<DeviceError>("cannot compile for cuda: ", reason); }

}  // namespace frit::cuda
