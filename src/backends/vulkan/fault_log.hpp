#pragma once

#include <map>

#include "backends/vulkan/allocator.hpp"
#include "backends/vulkan/queue.hpp"
#include "kernel/fault_log.hpp"

namespace frit::vulkan {

// Keeps the memory of fault logs for further runs. Kernels read a log's flags on the device, and write its records
// straight to the host, so a run without a fault copies nothing.
class FaultLogs {
 public:
  struct Memory {
    Allocation flags, records;
    std::size_t capacity;
    bool is_clear = false;
  };

  FaultLogs(Queue& queue, Allocator& allocator) : queue_(queue), allocator_(allocator) {}

  std::unique_ptr<kernel::FaultLog> take(int checks);
  static const Memory& memory_of(const kernel::FaultLog& log);

 private:
  class Log;

  Queue& queue_;
  Allocator& allocator_;
  std::multimap<std::size_t, Memory> idle_;  // By their capacity, under the queue's lock.
};

}  // namespace frit::vulkan
