#pragma once

#include <memory>
#include <vector>

#include "kernel/backend.hpp"

namespace frit::vulkan {

std::vector<DeviceInfo> describe_devices();
std::unique_ptr<kernel::Backend> open_device(Device device);

}  // namespace frit::vulkan
