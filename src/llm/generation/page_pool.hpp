#pragma once

#include <functional>
#include <vector>

#include "frit/llm/generation.hpp"
#include "llm/generation/decoder.hpp"
#include "llm/generation/prefix_tree.hpp"

namespace frit::llm {

// One sequence's part of a key/value cache.
struct PageTable {
  std::vector<std::int32_t> pages;
  std::int64_t computed = 0;  // The tokens whose keys and values are in `pages`, once the started steps have run.
  std::int64_t shared = 0;    // The first pages, which are full and which others may hold too.
  std::int32_t variant = 0;   // See `Decoder::cache_variant`.
};

// What becomes of the pages of a sequence that has ended.
enum class Keeping : std::uint8_t {
  Nothing,
  WhatFits,   // They stay until their memory is needed.
  UpToLimit,  // The cache also grows to keep them, as far as that proves useful.
};

// Hands out the pages of a key/value cache, which grows on demand up to a limit.
class PagePool {
 public:
  PagePool(Decoder decoder, const SchedulerOptions& options, std::int64_t limit, Keeping keeping);

  [[nodiscard]] KeyValueCache& cache() { return cache_; }
  [[nodiscard]] std::int64_t size() const { return cache_.pages; }
  [[nodiscard]] std::int64_t bytes_per_page() const { return decoder_.bytes_per_page(cache_.bits); }
  [[nodiscard]] std::int64_t kept() const { return tree_.unheld(); }
  [[nodiscard]] std::int64_t used() const { return size() - std::ssize(free_) - kept(); }

  // A table with as much of the start of `tokens` as the cache has.
  PageTable open(std::int32_t variant, std::span<const Token> tokens);
  // Makes room for so many tokens in all, unless that passes the limit or the device is full. If the cache has to grow,
  // it tries for `expected` pages in use.
  bool extend(PageTable& table, std::int64_t tokens, const std::function<std::int64_t()>& expected);
  // Lets others find the table's full pages. Of `tokens`, only those that have been computed count.
  void share(PageTable& table, std::span<const Token> tokens);
  void release(PageTable& table, std::span<const Token> tokens);
  // Gives up the memory, and whatever a failed step has left in it. No page may be in use.
  void clear();

 private:
  [[nodiscard]] static PrefixTree::Page last_shared(const PageTable& table);
  bool grow(std::int64_t pages);
  [[nodiscard]] bool should_grow_to_keep() const;
  void grow_to_keep();

  Decoder decoder_;
  std::int64_t limit_;
  std::int64_t bytes_kept_freely_;
  Keeping keeping_;
  bool has_missed_evicted_page_ = false;  // Since the cache last grew.
  KeyValueCache cache_;
  std::vector<std::int32_t> free_;
  PrefixTree tree_;
};

}  // namespace frit::llm
