#pragma once

#include "backends/vulkan/executable.hpp"

namespace frit::vulkan {

// What a plan's kernels are generated for.
struct Profile {
  codegen::Target target;
  codegen::glsl::Extensions extensions;
};

// With all that the driver says it has.
Profile profile_of(const Gpu& gpu);

std::unique_ptr<kernel::Executable> compile(Context& context, const Profile& profile,
                                            const std::vector<kernel::Batch>& batches, int slots);

}  // namespace frit::vulkan
