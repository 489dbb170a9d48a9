#include "kernel/memory.hpp"

#include <algorithm>
#include <bit>
#include <vector>

#include "core/os.hpp"
#include "core/settings.hpp"
#include "core/shape.hpp"
#include "core/text.hpp"

namespace frit::kernel {
namespace {

// Freed blocks wait for a request of up to an eighth less, up to twice the peak. When changing shapes keep pushing
// blocks out, new ones get powers of two and serve requests down to a quarter of their size. That surplus counts as
// cached.
constexpr std::int64_t cache_allowance = 64 << 20;
constexpr std::int64_t most_surplus = 512 << 20;

// With so many sizes for each power of two, a block is hardly larger than its tensor.
std::int64_t size_class(std::int64_t bytes) {
  constexpr unsigned sizes = 256;
  const auto step = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(bytes)) / sizes);
  return round_up(std::max<std::int64_t>(bytes, 1), std::max(step, smallest_block));
}

}  // namespace

Buffer::Buffer(const void* memory, std::int64_t bytes, std::function<void()> release)
    : block_{.handle = const_cast<void*>(memory), .capacity = bytes}, release_(std::move(release)) {}

void Buffer::keep_copy(NarrowCopy copy) {
  const std::scoped_lock lock(pool_->copies_mutex_);
  std::swap(pool_->copies_[this], copy);
  has_copy_.store(true, std::memory_order_release);
}

NarrowCopy Buffer::remove_copy() {
  const std::scoped_lock lock(pool_->copies_mutex_);
  has_copy_.store(false, std::memory_order_release);
  const auto entry = pool_->copies_.extract(this);
  return entry ? std::move(entry.mapped()) : NarrowCopy();
}

Buffer::~Buffer() {
  take_copy();
  if (pool_ != nullptr) pool_->give_back(block_);
  if (release_) release_();
}

BufferRef MemoryPool::allocate(std::int64_t bytes) { return allocate(bytes, false); }
BufferRef MemoryPool::allocate_scratch(std::int64_t bytes) { return allocate(bytes, true); }

BufferRef MemoryPool::allocate(std::int64_t bytes, bool is_scratch) {
  os::check_not_forked();
  Block block;
  try {
    block = take(bytes, is_scratch);
  } catch (const OutOfMemory&) {
    if (!drop_copies()) throw;
    block = take(bytes, is_scratch);
  }
  ++counters().allocations;
  counters().add_bytes(block.capacity);
  return BufferRef::make(block, *this);
}

void MemoryPool::check_size(std::int64_t bytes) const {
  if (bytes > source_.largest_block) {
    fail<OutOfMemory>("out of memory on ", device_, ": a tensor of ", bytes, " bytes exceeds its largest buffer of ",
                      source_.largest_block, " bytes");
  }
}

// Changing shapes fill the cache with sizes that come seldom, and freeing and allocating then take longer than the
// work. Once that has gone on for a while, larger blocks stand in, unless the user has set a limit.
std::int64_t MemoryPool::allowed_surplus(std::int64_t capacity) const {
  if (evicted_ <= 4 * peak_ + cache_allowance || limit_ != source_.capacity) return 0;
  return std::min(3 * capacity, std::max<std::int64_t>(most_surplus - surplus_, 0));
}

// The block's handle is null if the device is full.
Block MemoryPool::make_block(std::int64_t capacity) {
  const std::int64_t cached = cached_;
  shrink_cache(std::min(2 * peak_ + cache_allowance, limit_ - capacity) - in_use_);
  evicted_ += cached - cached_;
  const auto roomy = static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(capacity)));
  const bool is_roomy = roomy - capacity <= allowed_surplus(capacity) && roomy <= source_.largest_block;
  Block block{.capacity = is_roomy ? roomy : capacity, .id = ++clock_};
  block.handle = source_.allocate(block.capacity);
  if (block.handle == nullptr) {
    shrink_cache(0);
    evicted_ = 0;
    if (derived() != nullptr) derived()->release_all();
    block.capacity = capacity;
    block.handle = source_.allocate(capacity);
  }
  ++counters().device_allocations;
  return block;
}

Block MemoryPool::take(std::int64_t bytes, bool is_scratch) {
  check_size(bytes);
  const std::int64_t capacity = std::min(size_class(bytes), source_.largest_block);
  const std::scoped_lock lock(mutex_);
  Block block;
  if (in_use_ + capacity <= limit_) {
    const auto found = idle_.lower_bound({capacity, 0});
    const std::int64_t surplus =
        is_scratch && limit_ == source_.capacity ? 3 * capacity : std::max(capacity / 8, allowed_surplus(capacity));
    if (found != idle_.end() && found->first.first - capacity <= surplus) {
      block = found->second.block;
      add_cached(-block.capacity);
      spare_entries_.push_back(idle_.extract(found));
    } else {
      // It can stand in for the smaller scratch of earlier plans, such as a first training step's.
      for (auto older = idle_.lower_bound({capacity / 4, 0}); is_scratch && older != found;
           older = idle_.erase(older)) {
        source_.release(older->second.block);
        add_cached(-older->second.block.capacity);
        evicted_ += older->second.block.capacity;
      }
      block = make_block(capacity);
    }
  }
  if (block.handle == nullptr) {
    fail<OutOfMemory>("out of memory on ", device_, ": asked for ", bytes, " bytes with ", in_use_,
                      " in use; free some tensors or use a smaller batch");
  }
  block.surplus = std::exchange(block.capacity, capacity) - capacity;
  add_surplus(block.surplus);
  in_use_ += capacity;
  peak_ = std::max(peak_, in_use_);
  return block;
}

void MemoryPool::give_back(Block block) {
  if (derived() != nullptr) derived()->forget(block);
  counters().add_bytes(-block.capacity);
  const std::scoped_lock lock(mutex_);
  in_use_ -= block.capacity;
  add_surplus(-block.surplus);
  block.capacity += std::exchange(block.surplus, 0);
  add_cached(block.capacity);
  if (spare_entries_.empty()) {
    idle_.emplace(std::pair(block.capacity, block.id), Idle{block, ++clock_});
    return;
  }
  IdleBlocks::node_type& entry = spare_entries_.back();
  entry.key() = {block.capacity, block.id};
  entry.mapped() = {block, ++clock_};
  idle_.insert(std::move(entry));
  spare_entries_.pop_back();
}

void MemoryPool::add_cached(std::int64_t bytes) {
  cached_ += bytes;
  counters().cached_bytes += bytes;
}

void MemoryPool::add_surplus(std::int64_t bytes) {
  if (bytes == 0) return;
  surplus_ += bytes;
  counters().cached_bytes += bytes;
}

void MemoryPool::shrink_cache(std::int64_t bytes) {
  if (cached_ <= bytes) return;
  std::vector<Idle> oldest_first;
  oldest_first.reserve(idle_.size());
  for (const auto& entry : idle_) oldest_first.push_back(entry.second);
  std::ranges::sort(oldest_first, {}, &Idle::since);
  for (const auto& [block, since] : oldest_first) {
    if (cached_ <= bytes) break;
    source_.release(block);
    add_cached(-block.capacity);
    idle_.erase({block.capacity, block.id});
  }
}

void MemoryPool::set_limit(std::int64_t bytes) {
  if (derived() != nullptr) derived()->set_memory_is_limited(bytes != 0);
  const std::scoped_lock lock(mutex_);
  limit_ = bytes == 0 ? source_.capacity : std::min(bytes, source_.capacity);
  shrink_cache(limit_ - in_use_);
}

bool MemoryPool::drop_copies() {
  std::map<const Buffer*, NarrowCopy> dropped;  // Destroyed after the lock is gone.
  const std::scoped_lock lock(copies_mutex_);
  dropped.swap(copies_);
  return !dropped.empty();
}

void MemoryPool::release_cache() {
  drop_copies();
  if (derived() != nullptr) derived()->release_all();
  const std::scoped_lock lock(mutex_);
  shrink_cache(0);
  peak_ = in_use_;
  evicted_ = 0;
}

}  // namespace frit::kernel
