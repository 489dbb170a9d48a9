#pragma once

#include <memory>
#include <vector>

#include "kernel/backend.hpp"

namespace frit::cuda {

std::vector<DeviceInfo> describe_devices();
std::unique_ptr<kernel::Backend> open_device(Device device);
const kernel::CrossCompiler& cross_compiler(int architecture);

}  // namespace frit::cuda
