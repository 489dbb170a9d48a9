#pragma once

#include <string>

namespace frit::vulkan {

// A compute shader's SPIR-V, from the kernel cache or else from glslang. Any thread may call it.
std::string compile_glsl(const std::string& source);

}  // namespace frit::vulkan
