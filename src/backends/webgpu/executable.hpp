#pragma once

#include <memory>
#include <vector>

#include "backends/webgpu/capabilities.hpp"
#include "backends/webgpu/fault_log.hpp"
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
  Capabilities capabilities;
  LruCache<Pipeline> pipelines{cached_pipelines};  // By their shaders' keys.
  FaultLogs fault_logs{gpu};
  std::atomic<double> unawaited_work = 0;  // Started since the host last waited.
};

// With `uses_f16`, the device converts float16 itself.
std::unique_ptr<kernel::Executable> compile(Context& context, const std::vector<kernel::Batch>& batches, int slots,
                                            const codegen::TileSpeeds& speeds, bool uses_f16);

}  // namespace frit::webgpu
