#pragma once

#include "backends/vulkan/compilation.hpp"

namespace frit::vulkan {

// Drivers list features that are broken, and Vulkan leaves some details of others open. This tries a device's 16-bit
// conversions and cooperative matrices on known numbers, and returns `claimed` without those that fail, and with the
// matrices' layout. The findings are remembered in the kernel cache.
Profile survey(Context& context, kernel::Backend& backend, const Profile& claimed);

}  // namespace frit::vulkan
