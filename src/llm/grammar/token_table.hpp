#pragma once

#include <map>
#include <string>
#include <vector>

#include "frit/llm/tokenizer.hpp"
#include "llm/grammar/expressions.hpp"

namespace frit::llm {
struct TokenizerFile;
}

namespace frit::llm::grammar {

// A bit for each token.
using Mask = std::vector<std::uint32_t>;

inline void allow(std::uint32_t* mask, Token token) { mask[token / 32] |= 1U << (token % 32); }

// The nodes of a trie of tokens, each before its children.
struct TrieNode {
  Token token;            // Negative if none ends here.
  std::uint32_t sibling;  // The index past its descendants.
  std::uint16_t depth;    // The number of bytes before this one.
  unsigned char byte;
};
using TokenTrie = std::vector<TrieNode>;

// A tokenizer's tokens, arranged for computing masks. A plain token has whole characters, and none that JSON escapes.
// Nearly all are plain, and inside a string they are allowed without a look at their bytes.
struct TokenTable {
  explicit TokenTable(const TokenizerFile& file);

  // The plain tokens of at most so many characters.
  [[nodiscard]] const Mask& plain_tokens(std::uint32_t characters) const;

  std::vector<std::string> texts;        // Empty for a token that is never allowed as text.
  std::map<std::string, Token> special;  // By spelling.
  bool drops_first_space;
  ByteSet alphabet;  // The bytes that are tokens. A grammar uses no others, so that every match can be spelled.
  std::uint32_t longest = 0;
  TokenTrie plain;
  TokenTrie others;
  std::vector<Mask> plain_by_length;
};

}  // namespace frit::llm::grammar
