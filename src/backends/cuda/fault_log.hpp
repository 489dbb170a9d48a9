#pragma once

#include <map>

#include "backends/cuda/gpu.hpp"
#include "kernel/fault_log.hpp"

namespace frit::cuda {

// Keeps the memory of fault logs for further runs, since pinning it takes longer than most plans do.
class FaultLogs {
 public:
  explicit FaultLogs(Gpu& gpu) : gpu_(gpu) {}

  std::unique_ptr<kernel::FaultLog> take(int checks);
  // What kernels are given: the `FaultLog` of main.cu. Null for no log.
  static void* address_of(const kernel::FaultLog* log);

 private:
  class Log;

  struct Memory {
    std::size_t checks;
    void* on_device;
    kernel::FaultLog::Record* on_host;
    Owned<CUevent> finished;
    bool is_clear = false;
  };

  Memory make(std::size_t checks);

  Gpu& gpu_;
  std::mutex mutex_;
  std::multimap<std::size_t, Memory> idle_;
};

}  // namespace frit::cuda
