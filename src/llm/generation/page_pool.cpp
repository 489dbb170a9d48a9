#include "llm/generation/page_pool.hpp"

#include <algorithm>
#include <bit>

#include "frit/error.hpp"
#include "frit/ops/creation.hpp"
#include "frit/runtime.hpp"
#include "kernel/backend.hpp"

namespace frit::llm {
namespace {

constexpr std::int64_t page_size = KeyValueCache::page_size;

// Devices do not say what they have free, so this tries it, in pieces that any device can address.
bool has_room_for(std::int64_t bytes, Device device) {
  constexpr std::int64_t piece = 64 << 20;
  if (kernel::is_in_host_memory(device)) return true;
  bool fits = true;
  try {
    Tensors pieces;
    for (; bytes > 0; bytes -= piece) eval(pieces.emplace_back(zeros({std::min(bytes, piece) / 4}, {int32, device})));
  } catch (const OutOfMemory&) {
    fits = false;
  }
  release_cached_memory();
  return fits;
}

}  // namespace

PagePool::PagePool(Decoder decoder, const SchedulerOptions& options, std::int64_t limit, Keeping keeping)
    : decoder_(std::move(decoder)),
      limit_(limit),
      bytes_kept_freely_(options.max_cache_bytes / 8),
      keeping_(keeping),
      cache_{.bits = options.cache_bits} {}

PrefixTree::Page PagePool::last_shared(const PageTable& table) {
  return table.shared == 0 ? PrefixTree::root(table.variant) : table.pages[table.shared - 1];
}

PageTable PagePool::open(std::int32_t variant, std::span<const Token> tokens) {
  PageTable table{.variant = variant};
  for (; std::ssize(tokens) >= page_size; tokens = tokens.subspan(page_size)) {
    const std::optional<std::int32_t> page = tree_.hold(last_shared(table), tokens.first(page_size));
    if (!page) {
      has_missed_evicted_page_ |= tree_.remembers(last_shared(table), tokens.first(page_size));
      break;
    }
    table.pages.push_back(*page);
    ++table.shared;
  }
  table.computed = table.shared * page_size;
  // The last page of an earlier turn is written on, so it has one owner.
  if (const auto part =
          tree_.take_partial(last_shared(table), tokens.first(std::min(std::ssize(tokens), page_size)), page_size)) {
    table.pages.push_back(part->page);
    table.computed += part->tokens;
  }
  return table;
}

bool PagePool::extend(PageTable& table, std::int64_t tokens, const std::function<std::int64_t()>& expected) {
  const std::int64_t missing = pages_for(tokens) - std::ssize(table.pages);
  const std::int64_t needed = used() + missing;
  if (needed > limit_) return false;
  if (needed > size()) {
    // Each size has plans of its own, so there are few sizes.
    const auto ample = static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(std::max(needed, expected())));
    if (!grow(std::min(ample, limit_)) && !grow(needed)) return false;
  }
  if (missing > std::ssize(free_) && should_grow_to_keep()) grow_to_keep();
  while (missing > std::ssize(free_)) free_.push_back(tree_.evict(limit_ - size()));
  for (std::int64_t i = 0; i < missing; ++i, free_.pop_back()) table.pages.push_back(free_.back());
  return true;
}

void PagePool::share(PageTable& table, std::span<const Token> tokens) {
  if (keeping_ == Keeping::Nothing) return;
  for (; table.shared < std::min(table.computed, std::ssize(tokens)) / page_size; ++table.shared) {
    const std::span<const Token> own = tokens.subspan(table.shared * page_size, page_size);
    std::int32_t& page = table.pages[table.shared];
    if (const std::optional<std::int32_t> twin = tree_.hold(last_shared(table), own)) {
      free_.push_back(std::exchange(page, *twin));
    } else {
      tree_.add(last_shared(table), own, page);
    }
  }
}

void PagePool::release(PageTable& table, std::span<const Token> tokens) {
  share(table, tokens);
  const std::int64_t start = table.shared * page_size, end = std::min(table.computed, std::ssize(tokens));
  if (keeping_ != Keeping::Nothing && start < end) {
    const std::span<const Token> rest = tokens.subspan(start, end - start);
    if (const std::optional<std::int32_t> twin = tree_.hold(last_shared(table), rest)) {
      tree_.release(*twin);
    } else {
      tree_.add(last_shared(table), rest, table.pages[table.shared]);
      ++table.shared;
    }
  }
  for (; !table.pages.empty(); table.pages.pop_back())
    std::ssize(table.pages) > table.shared ? free_.push_back(table.pages.back()) : tree_.release(table.pages.back());
  table = {};
}

void PagePool::clear() {
  cache_ = {.bits = cache_.bits};
  free_.clear();
  tree_ = {};
}

bool PagePool::grow(std::int64_t pages) {
  const std::int64_t before = size();
  try {
    decoder_.grow(cache_, pages);
  } catch (const OutOfMemory&) {
    return false;
  }
  for (std::int64_t page = pages - 1; page >= before; --page) free_.push_back(static_cast<std::int32_t>(page));
  has_missed_evicted_page_ = false;
  return true;
}

// Past a modest size, only once a larger cache would have served a prompt. So traffic that never repeats takes no more.
bool PagePool::should_grow_to_keep() const {
  return keeping_ == Keeping::UpToLimit && size() < limit_ &&
         (has_missed_evicted_page_ || 2 * size() * bytes_per_page() <= bytes_kept_freely_);
}

// Kept pages must not take the memory that steps need, so the device has to have twice the room.
void PagePool::grow_to_keep() {
  const std::int64_t pages = std::min(2 * size(), limit_);
  if (!has_room_for(2 * (pages - size()) * bytes_per_page(), decoder_.device()) || !grow(pages))
    keeping_ = Keeping::WhatFits;
}

}  // namespace frit::llm
