#pragma once

#include <algorithm>
#include <bit>
#include <vector>

#include "frit/error.hpp"
#include "llm/generation/decoder.hpp"

namespace frit::llm {

// Hands out the pages of a key/value cache, which grows on demand up to a limit.
class PagePool {
 public:
  using Pages = std::vector<std::int32_t>;

  PagePool(const Decoder& decoder, std::int64_t limit) : decoder_(decoder), limit_(limit) {}

  [[nodiscard]] KeyValueCache& cache() { return cache_; }
  [[nodiscard]] std::int64_t size() const { return size_; }
  [[nodiscard]] std::int64_t used() const { return size_ - std::ssize(free_); }

  // Brings `pages` up to `count`, unless that passes the limit or the device is full. If the cache has to grow, it
  // tries for `expected` pages in all.
  bool extend(Pages& pages, std::int64_t count, std::int64_t expected) {
    const std::int64_t needed = used() + count - std::ssize(pages);
    if (needed > limit_) return false;
    if (needed > size_) {
      // Each size has plans of its own, so there are few sizes.
      const auto ample = static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(std::max(needed, expected)));
      if (!grow(std::min(ample, limit_)) && !grow(needed)) return false;
    }
    for (; std::ssize(pages) < count; free_.pop_back()) pages.push_back(free_.back());
    return true;
  }

  void release(Pages& pages) {
    free_.insert(free_.end(), pages.rbegin(), pages.rend());
    pages.clear();
  }

  // No page may be in use.
  void clear() {
    cache_ = {};
    free_.clear();
    size_ = 0;
  }

 private:
  bool grow(std::int64_t size) {
    try {
      decoder_.grow(cache_, size);
    } catch (const OutOfMemory&) {
      return false;
    }
    for (std::int64_t page = size - 1; page >= size_; --page) free_.push_back(static_cast<std::int32_t>(page));
    size_ = size;
    return true;
  }

  const Decoder& decoder_;
  std::int64_t limit_;
  KeyValueCache cache_;
  std::int64_t size_ = 0;
  Pages free_;
};

}  // namespace frit::llm
