#pragma once

#include <deque>
#include <list>
#include <map>
#include <optional>
#include <span>
#include <unordered_set>

#include "frit/llm/tokenizer.hpp"

namespace frit::llm {

// The pages of a key/value cache that can be found by their tokens. A page's keys and values depend on all tokens
// before it, so it is the child of the page before it. Pages are found by comparing tokens, so no collision of
// hashes can give a request the wrong one.
class PrefixTree {
 public:
  using Page = std::int32_t;

  // Stands for the parent of a first page. Sequences of different variants share nothing.
  static Page root(std::int32_t variant) { return -1 - variant; }

  // How many pages nobody holds.
  [[nodiscard]] std::int64_t unheld() const { return std::ssize(unheld_); }

  // Holds the child that has these tokens. Whoever holds a page must hold its parent.
  std::optional<Page> hold(Page parent, std::span<const Token> tokens);
  // Adds a page that the caller holds. `hold` must have found none with its tokens.
  void add(Page parent, std::span<const Token> tokens, Page page);
  // A child must be released before its parent.
  void release(Page page);

  struct Part {
    Page page;
    std::int64_t tokens;  // That match.
  };
  // Removes a child with fewer than `page_size` tokens, of which at least half start `tokens`.
  std::optional<Part> take_partial(Page parent, std::span<const Token> tokens, std::int64_t page_size);
  // Removes the unheld page that was released first. It has no children, since those were released before it.
  // So many evicted pages are `remembered`.
  Page evict(std::int64_t remembered);
  // Whether such a child has probably been evicted.
  [[nodiscard]] bool remembers(Page parent, std::span<const Token> tokens) const;

 private:
  using Key = std::pair<Page, Tokens>;
  using Children = std::map<Key, Page>;

  struct Node {
    Children::iterator entry;
    std::size_t hash;  // Of all tokens up to its last.
    std::int64_t holders = 1;
    std::list<Page>::iterator place = {};  // In `unheld_`.
  };

  [[nodiscard]] std::size_t hash_of(Page parent, std::span<const Token> tokens) const;
  void remove(Page page);

  Children children_;
  std::map<Page, Node> nodes_;
  std::list<Page> unheld_;
  std::unordered_multiset<std::size_t> evicted_;
  std::deque<std::size_t> eviction_order_;
};

}  // namespace frit::llm
