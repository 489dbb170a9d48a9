#pragma once

#include <functional>

#include "llm/tokenizer/trie.hpp"
#include "llm/tokenizer/vocabulary.hpp"

namespace frit::llm {

// Unigram: a word is cut into the tokens whose scores have the highest sum.
class Unigram {
 public:
  Unigram(const nlohmann::json& model, const Vocabulary& vocabulary);

  // Special tokens are in its vocabulary too, so plain text can spell them. Those that `is_barred` are not used.
  void encode(std::span<const std::string_view> words, Tokens& ids, const std::function<bool(Token)>& is_barred) const;

 private:
  void encode_unknown(std::string_view text, Tokens& ids) const;

  Trie tokens_;
  std::vector<double> scores_;  // By id.
  Token unknown_ = no_token;
  double unknown_score_ = 0;
  ByteFallback bytes_;
};

}  // namespace frit::llm
