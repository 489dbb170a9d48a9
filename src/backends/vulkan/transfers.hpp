#pragma once

#include "backends/vulkan/allocator.hpp"
#include "backends/vulkan/queue.hpp"

namespace frit::vulkan {

// Copies between the host and a device, in the queue's order. Memory that the host can reach is copied directly.
class Transfers {
 public:
  Transfers(Queue& queue, Allocator& allocator);

  void upload(Allocation& target, std::int64_t offset, const std::byte* source, std::int64_t bytes);
  void download(std::byte* target, const Allocation& source, std::int64_t offset, std::int64_t bytes);

 private:
  // Two halves take turns: the host works on one while the device copies the other.
  struct Staging {
    std::mutex mutex;
    Allocation memory;
    std::array<std::uint64_t, 2> last_uses = {};
  };

  static constexpr std::int64_t half_bytes = 8 << 20;

  // The caller has the queue's lock.
  void copy(const Allocation& target, std::int64_t to, const Allocation& source, std::int64_t from, std::int64_t bytes);
  std::uint64_t last_use_of(const Allocation& allocation);

  Queue& queue_;
  Staging upload_, readback_;
  std::int64_t upload_half_ = 0, upload_used_ = 0;
};

}  // namespace frit::vulkan
