#pragma once

#include <memory>

#include "kernel/backend.hpp"

namespace frit::cpu {

DeviceInfo describe_device();
const kernel::Capabilities& capabilities();
std::unique_ptr<kernel::Backend> open_device();

}  // namespace frit::cpu
