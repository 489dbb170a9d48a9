#pragma once

#include <array>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "frit/llm/tokenizer.hpp"

namespace frit::llm {

// Byte-pair encoding: a word starts as its bytes, and the neighbours of the lowest rank merge until none can.
struct BytePairs {
  static constexpr Token none = -1;

  struct Merge {
    std::int32_t rank;
    Token result;
  };

  static std::uint64_t key(Token left, Token right) {
    return std::uint64_t{static_cast<std::uint32_t>(left)} << 32 | static_cast<std::uint32_t>(right);
  }

  // Appends the tokens of the words. One of n bytes takes O(n log n).
  void encode(const std::vector<std::string_view>& words, Tokens& ids) const;

  std::array<Token, 256> of_byte{};  // A byte that has `none` is dropped, as tokenizers does.
  std::unordered_map<std::uint64_t, Merge> merges;
  std::unordered_map<std::string, Token> whole_words;  // They bypass the merges.
};

}  // namespace frit::llm
