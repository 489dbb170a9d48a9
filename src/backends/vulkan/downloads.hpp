#pragma once

#include <map>

#include "backends/vulkan/allocator.hpp"
#include "backends/vulkan/queue.hpp"
#include "kernel/backend.hpp"

namespace frit::vulkan {

// Copies to the host that are read later. Their memory is kept for further ones.
class Downloads {
 public:
  Downloads(Queue& queue, Allocator& allocator) : queue_(queue), allocator_(allocator) {}

  std::unique_ptr<kernel::Download> start(const kernel::Block& source, std::int64_t bytes);

 private:
  class Copy;

  Queue& queue_;
  Allocator& allocator_;
  std::multimap<std::int64_t, Allocation> idle_;  // By their capacity, under the queue's lock.
};

}  // namespace frit::vulkan
