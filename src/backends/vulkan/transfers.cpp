#include "backends/vulkan/transfers.hpp"

#include <cstring>

namespace frit::vulkan {

Transfers::Transfers(Queue& queue, Allocator& allocator)
    : queue_(queue),
      upload_{.memory = allocator.allocate(2 * half_bytes, Usage::Upload)},
      readback_{.memory = allocator.allocate(2 * half_bytes, Usage::Readback)} {}

void Transfers::copy(const Allocation& target, std::int64_t to, const Allocation& source, std::int64_t from,
                     std::int64_t bytes) {
  const VkBufferCopy region{static_cast<VkDeviceSize>(from), static_cast<VkDeviceSize>(to),
                            static_cast<VkDeviceSize>(bytes)};
  add_barrier(queue_.commands(), Barrier::All);
  api().vkCmdCopyBuffer(queue_.commands(), source.buffer, target.buffer, 1, &region);
  if (target.mapped != nullptr) add_barrier(queue_.commands(), Barrier::Host);
}

std::uint64_t Transfers::last_use_of(const Allocation& allocation) {
  const std::scoped_lock lock(queue_.mutex());
  return allocation.last_use;
}

void Transfers::upload(Allocation& target, std::int64_t offset, const std::byte* source, std::int64_t bytes) {
  constexpr std::int64_t alignment = 256;
  // The block may have been a tensor that kernels are still reading.
  if (target.mapped != nullptr && queue_.has_finished(last_use_of(target))) {
    std::memcpy(target.mapped + offset, source, bytes);
    return;
  }
  const std::scoped_lock own(upload_.mutex);
  for (std::int64_t done = 0; done < bytes;) {
    if (upload_used_ == half_bytes) {
      queue_.wait_for(upload_.last_uses[1 - upload_half_]);
      upload_half_ = 1 - upload_half_;
      upload_used_ = 0;
    }
    const std::int64_t at = upload_half_ * half_bytes + upload_used_;
    const std::int64_t count = std::min(bytes - done, half_bytes - upload_used_);
    std::memcpy(upload_.memory.mapped + at, source + done, count);
    const std::scoped_lock lock(queue_.mutex());
    copy(target, offset + done, upload_.memory, at, count);
    target.last_use = upload_.last_uses[upload_half_] = queue_.latest();
    upload_used_ += round_up(count, alignment);
    if (upload_used_ == half_bytes) queue_.submit();
    done += count;
  }
}

void Transfers::download(std::byte* target, const Allocation& source, std::int64_t offset, std::int64_t bytes) {
  if (source.is_cached) {
    queue_.wait_for(last_use_of(source));
    std::memcpy(target, source.mapped + offset, bytes);
    return;
  }
  const std::scoped_lock own(readback_.mutex);
  const auto length = [&](std::int64_t piece) { return std::min(half_bytes, bytes - piece * half_bytes); };
  const auto request = [&](std::int64_t piece) {
    if (length(piece) <= 0) return;
    const std::scoped_lock lock(queue_.mutex());
    copy(readback_.memory, piece % 2 * half_bytes, source, offset + piece * half_bytes, length(piece));
    readback_.last_uses[piece % 2] = queue_.submit();
  };
  request(0);
  for (std::int64_t piece = 0; length(piece) > 0; ++piece) {
    request(piece + 1);
    queue_.wait_for(readback_.last_uses[piece % 2]);
    std::memcpy(target + piece * half_bytes, readback_.memory.mapped + piece % 2 * half_bytes, length(piece));
  }
}

}  // namespace frit::vulkan
