#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <vector>

#include "core/brief_mutex.hpp"
#include "frit/detail/ref.hpp"
#include "frit/device.hpp"
#include "frit/dtype.hpp"

namespace frit::kernel {

constexpr std::int64_t smallest_block = 256;  // All are multiples of it.

// A piece of a device's memory.
struct Block {
  void* handle = nullptr;  // An address, or on Vulkan and WebGPU the driver's object.
  std::int64_t capacity = 0;
  std::uint64_t id = 0;      // Never used twice, unlike a handle.
  std::int64_t surplus = 0;  // Beyond `capacity`, while it stands in for a smaller block. It counts as cached.
  std::int64_t offset = 0;   // Into the driver's object.
};

// Copies that a back end makes of blocks and keeps, such as weights that are packed for a kernel.
class DerivedCopies {
 public:
  // The block is freed, or is written by something other than the back end.
  virtual void forget(const Block& block) = 0;
  // Others know the block's address, and may write through it. It has no copies until it is forgotten.
  virtual void exclude(const Block& block) = 0;
  virtual void release_all() = 0;
  virtual void set_memory_is_limited(bool limited) = 0;

 protected:
  ~DerivedCopies() = default;
};

class Buffer;
class MemoryPool;

// Where a buffer's contents also lie, rounded to a narrow dtype.
struct NarrowCopy {
  detail::Ref<Buffer> buffer;
  std::int64_t offset = 0;  // In elements.
  DType dtype = float32;
};

// Shared ownership of a block.
class Buffer final : public detail::Counted {
 public:
  Buffer(Block block, MemoryPool& pool) : block_(block), pool_(&pool) {}
  // Memory that belongs to someone else, and is only read.
  Buffer(const void* memory, std::int64_t bytes, std::function<void()> release);
  ~Buffer() override;

  [[nodiscard]] const Block& block() const { return block_; }
  [[nodiscard]] bool is_borrowed() const { return pool_ == nullptr; }

  // The copy lives until it is taken, this buffer is freed, or the pool needs the memory. Whoever may change the
  // contents has to take it first.
  void keep_copy(NarrowCopy copy);
  // Its buffer is null if there is none.
  NarrowCopy take_copy() { return has_copy_.load(std::memory_order_acquire) ? remove_copy() : NarrowCopy(); }

 private:
  NarrowCopy remove_copy();

  Block block_;
  std::atomic<bool> has_copy_{false};
  MemoryPool* pool_ = nullptr;
  std::function<void()> release_;
};

using BufferRef = detail::Ref<Buffer>;

// Keeps freed blocks for reuse, so that a repeating workload stops asking the device for memory.
class MemoryPool {
 public:
  struct Source {
    std::function<void*(std::int64_t bytes)> allocate;  // Null if the device is full.
    std::function<void(const Block&)> release;
    std::int64_t largest_block;
    std::int64_t capacity;
    DerivedCopies* derived = nullptr;
  };

  MemoryPool(Device device, Source source) : device_(device), source_(std::move(source)), limit_(source_.capacity) {}

  BufferRef allocate(std::int64_t bytes);
  // For one run of a plan. It is rounded up less, and a much larger idle block may stand in.
  BufferRef allocate_scratch(std::int64_t bytes);
  [[nodiscard]] std::int64_t largest_block() const { return source_.largest_block; }
  // Raises if no block can be that large.
  void check_size(std::int64_t bytes) const;
  // 0 lifts the limit.
  void set_limit(std::int64_t bytes);
  void release_cache();
  // Null if the back end keeps none.
  [[nodiscard]] DerivedCopies* derived() const { return source_.derived; }

 private:
  friend class Buffer;

  struct Idle {
    Block block;
    std::uint64_t since;
  };

  using IdleBlocks = std::map<std::pair<std::int64_t, std::uint64_t>, Idle>;

  BufferRef allocate(std::int64_t bytes, bool is_scratch);
  Block take(std::int64_t bytes, bool is_scratch);
  Block make_block(std::int64_t capacity);
  [[nodiscard]] std::int64_t allowed_surplus(std::int64_t capacity) const;
  void give_back(Block block);
  void add_surplus(std::int64_t bytes);
  void add_cached(std::int64_t bytes);
  void shrink_cache(std::int64_t bytes);
  // False if there were none.
  bool drop_copies();

  Device device_;
  Source source_;
  BriefMutex copies_mutex_;
  std::map<const Buffer*, NarrowCopy> copies_;
  BriefMutex mutex_;
  // By capacity, then id: a repeating plan gets the same blocks again, which keeps its GPU bindings valid.
  IdleBlocks idle_;
  std::vector<IdleBlocks::node_type> spare_entries_;  // So that giving a block back allocates nothing.
  std::int64_t limit_;
  std::int64_t in_use_ = 0;
  std::int64_t peak_ = 0;
  std::int64_t cached_ = 0;
  std::int64_t surplus_ = 0;
  std::int64_t evicted_ = 0;  // Bytes that left the cache to make room.
  std::uint64_t clock_ = 0;
};

}  // namespace frit::kernel
