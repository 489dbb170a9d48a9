#pragma once

#include "backends/vulkan/program.hpp"

namespace frit::vulkan {

// `peak` is the device's multiply-adds in a second, if they have been measured.
std::unique_ptr<kernel::Executable> make_executable(Context& context, const std::vector<Stage>& stages,
                                                    const codegen::glsl::Extensions& extensions, double peak = 0);

}  // namespace frit::vulkan
