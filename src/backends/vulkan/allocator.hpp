#pragma once

#include <memory>

#include "backends/vulkan/gpu.hpp"
#include "kernel/memory.hpp"

struct VmaAllocator_T;
struct VmaAllocation_T;

namespace frit::vulkan {

// A buffer with its memory. A block's handle points to one.
struct Allocation {
  VkBuffer buffer = nullptr;
  VmaAllocation_T* memory = nullptr;
  VkDeviceAddress address = 0;
  std::byte* mapped = nullptr;  // Null if the host cannot reach it.
  bool is_cached = false;       // The host reads it quickly.
  std::uint64_t last_use = 0;   // The number of a submission, under the queue's lock.

  static Allocation& of(const kernel::Block& block) { return *static_cast<Allocation*>(block.handle); }
};

enum class Usage : std::uint8_t {
  Tensor,     // In the device's memory, which the host can reach on an integrated GPU.
  Arguments,  // Written by the host and read often by kernels.
  Upload,
  Readback,
};

// Any thread may call it.
class Allocator {
 public:
  explicit Allocator(const Gpu& gpu);

  // None if the memory is full.
  std::optional<Allocation> try_allocate(std::int64_t bytes, Usage usage);
  Allocation allocate(std::int64_t bytes, Usage usage);
  // The device must have finished with it.
  void release(const Allocation& allocation);

 private:
  const Gpu& gpu_;
  VmaAllocator_T* allocator_ = nullptr;
};

}  // namespace frit::vulkan
