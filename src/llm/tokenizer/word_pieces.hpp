#pragma once

#include "llm/tokenizer/trie.hpp"
#include "llm/tokenizer/vocabulary.hpp"

namespace frit::llm {

// WordPiece: the longest token is taken from the front of a word until none is left. If that fails, the whole word is
// unknown.
class WordPieces {
 public:
  WordPieces(const nlohmann::json& model, const Vocabulary& vocabulary);

  void encode(std::span<const std::string_view> words, Tokens& ids) const;

 private:
  Trie starts_;
  Trie continuations_;  // Without their prefix.
  Token unknown_;
  std::int64_t longest_word_;  // In characters.
};

}  // namespace frit::llm
