#pragma once

#include <memory>
#include <vector>

#include "backends/webgpu/gpu.hpp"
#include "core/lru_cache.hpp"
#include "kernel/backend.hpp"

namespace frit::webgpu {

// What the plans of one device share.
struct Context {
  static constexpr std::size_t cached_pipelines = 2048;

  Context(Device name, const Adapter& adapter);

  Device device;
  bool is_software;
  Gpu gpu;
  kernel::Limits limits;
  LruCache<Pipeline> pipelines{cached_pipelines};  // By their shaders' keys.
  WGPUBuffer fault_flag;
  bool may_have_fault = false;  // A kernel that checks indices has run since the flag was read.
};

std::unique_ptr<kernel::Executable> compile(Context& context, const std::vector<kernel::Batch>& batches, int slots,
                                            const codegen::TileSpeeds& speeds);

}  // namespace frit::webgpu
