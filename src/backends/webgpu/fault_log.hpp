#pragma once

#include <map>

#include "backends/webgpu/gpu.hpp"
#include "kernel/fault_log.hpp"

namespace frit::webgpu {

// Keeps the buffers of fault logs for further runs, so that the bind groups that name them stay valid.
class FaultLogs {
 public:
  explicit FaultLogs(Gpu& gpu) : gpu_(gpu) {}

  std::unique_ptr<kernel::FaultLog> take(int checks);
  // The buffer is never freed.
  static BufferRange range_of(const kernel::FaultLog& log);

 private:
  class Log;

  struct Memory {
    Readback readback;
    bool is_clear = true;
  };

  Gpu& gpu_;
  std::multimap<std::int64_t, std::unique_ptr<Memory>> idle_;  // By their bytes, under the GPU's lock.
};

}  // namespace frit::webgpu
