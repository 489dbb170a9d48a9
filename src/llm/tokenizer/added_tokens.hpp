#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "llm/tokenizer/tokenizer_config.hpp"
#include "llm/tokenizer/trie.hpp"

namespace frit::llm {

// Finds added tokens in a text: the leftmost first, and of those the longest.
class AddedTokens {
 public:
  explicit AddedTokens(std::vector<AddedToken> tokens = {});

  // Passes on the tokens that `accepts(token, position)`, and the text between them, in order.
  void split(std::string_view text, Tokens& ids, const std::function<bool(const AddedToken&, std::size_t)>& accepts,
             const std::function<void(std::string_view)>& on_text) const;

 private:
  std::vector<AddedToken> tokens_;
  Trie trie_;  // Of their places.
};

}  // namespace frit::llm
