#pragma once

#include <memory>
#include <vector>

#include "kernel/backend.hpp"

namespace frit::webgpu {

std::vector<DeviceInfo> describe_devices();
std::unique_ptr<kernel::Backend> open_device(Device device);

}  // namespace frit::webgpu
