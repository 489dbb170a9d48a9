#include "backends/vulkan/downloads.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

namespace frit::vulkan {
namespace {

std::int64_t capacity_for(std::int64_t bytes) {
  return static_cast<std::int64_t>(std::bit_ceil(std::max<std::uint64_t>(bytes, 4096)));
}

}  // namespace

class Downloads::Copy final : public kernel::Download {
 public:
  Copy(Downloads& pool, const Allocation& memory, std::int64_t bytes) : pool_(pool), memory_(memory), bytes_(bytes) {}

  // The next copy into the memory comes after this one in the queue, so this one need not have arrived.
  ~Copy() override {
    const std::scoped_lock lock(pool_.queue_.mutex());
    pool_.idle_.emplace(capacity_for(bytes_), memory_);
  }

  void read(void* target) override {
    pool_.queue_.wait_for(memory_.last_use);
    std::memcpy(target, memory_.mapped, bytes_);
  }

 private:
  Downloads& pool_;
  Allocation memory_;
  std::int64_t bytes_;
};

std::unique_ptr<kernel::Download> Downloads::start(const kernel::Block& source, std::int64_t bytes) {
  const std::scoped_lock lock(queue_.mutex());
  const auto found = idle_.extract(capacity_for(bytes));
  Allocation memory = found ? found.mapped() : allocator_.allocate(capacity_for(bytes), Usage::Readback);
  const VkBufferCopy region{static_cast<VkDeviceSize>(source.offset), 0, static_cast<VkDeviceSize>(bytes)};
  add_barrier(queue_.commands(), Barrier::All);
  api().vkCmdCopyBuffer(queue_.commands(), Allocation::of(source).buffer, memory.buffer, 1, &region);
  add_barrier(queue_.commands(), Barrier::Host);
  Allocation::of(source).last_use = memory.last_use = queue_.submit();
  return std::make_unique<Copy>(*this, memory, bytes);
}

}  // namespace frit::vulkan
