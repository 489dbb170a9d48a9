#pragma once

#include "backends/webgpu/gpu.hpp"
#include "kernel/backend.hpp"

namespace frit::webgpu {

// A copy to the host that is read later.
std::unique_ptr<kernel::Download> start_download(Gpu& gpu, WGPUBuffer source, std::int64_t bytes);

}  // namespace frit::webgpu
