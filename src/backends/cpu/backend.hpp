#pragma once

#include <memory>

#include "kernel/backend.hpp"

namespace frit::cpu {

DeviceInfo describe_device();
std::unique_ptr<kernel::Backend> open_device();

}  // namespace frit::cpu
