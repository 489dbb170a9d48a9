#pragma once

#include <list>
#include <map>
#include <optional>
#include <span>

#include "frit/llm/tokenizer.hpp"

namespace frit::llm {

// The pages of a key/value cache that can be found by their tokens. A page's keys and values depend on all tokens
// before it, so it is the child of the page before it. Tokens are compared, and never hashed.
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
  Page evict();

 private:
  using Key = std::pair<Page, Tokens>;
  using Children = std::map<Key, Page>;

  struct Node {
    Children::iterator entry;
    std::int64_t holders = 1;
    std::list<Page>::iterator place = {};  // In `unheld_`.
  };

  void remove(Page page);

  Children children_;
  std::map<Page, Node> nodes_;
  std::list<Page> unheld_;
};

}  // namespace frit::llm
