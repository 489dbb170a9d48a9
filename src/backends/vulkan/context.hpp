#pragma once

#include "backends/vulkan/arguments.hpp"
#include "backends/vulkan/fault_log.hpp"
#include "backends/vulkan/pipelines.hpp"

namespace frit::vulkan {

// What the plans of one device share.
struct Context {
  Context(Device device, const Adapter& adapter) : gpu(device, adapter) {}

  Gpu gpu;
  Allocator allocator{gpu};
  Queue queue{gpu};
  ArgumentPool arguments{gpu, allocator};
  Pipelines pipelines{gpu, arguments.layout()};
  FaultLogs fault_logs{queue, allocator};
  std::atomic<double> unawaited_work = 0;  // Started since the host last waited.

  // The small plans that wait for the submission with this number, under the queue's lock.
  struct Held {
    std::uint64_t submission = 0;
    std::size_t dispatches = 0;
    double work = 0;
  } held;
};

}  // namespace frit::vulkan
