#pragma once

#include "llm/tokenizer/vocabulary.hpp"

namespace frit::llm {

// Byte-pair encoding: a word starts as its letters, and the neighbours of the lowest rank merge until none can. The
// letters are bytes in a byte-level model, and otherwise characters.
class BytePairs {
 public:
  BytePairs(const nlohmann::json& model, const Vocabulary& vocabulary, bool is_byte_level);

  // A word of n bytes takes O(n log n).
  void encode(std::span<const std::string_view> words, Tokens& ids) const;

 private:
  class Merger;
  struct Merge {
    std::int32_t rank;
    Token result;
  };

  class Alphabet {
   public:
    Alphabet() { low_.fill(no_token); }
    void add(char32_t letter, Token id) { (letter < low_.size() ? low_[letter] : high_[letter]) = id; }
    [[nodiscard]] Token find(char32_t letter) const;

   private:
    std::array<Token, 256> low_{};
    std::unordered_map<char32_t, Token> high_;
  };

  [[nodiscard]] char32_t next_letter(std::string_view word, std::size_t& position) const;
  void read_letters(const nlohmann::json& model, const Vocabulary& vocabulary);
  void read_merges(const nlohmann::json& model, const Vocabulary& vocabulary);

  bool is_byte_level_;
  Alphabet letters_;
  Alphabet last_letters_;  // Of words. They differ if the model has an `end_of_word_suffix`.
  ByteFallback bytes_;
  Token unknown_ = no_token;  // Without one, an unknown letter is dropped, as in `tokenizers`.
  bool fuses_unknown_;
  std::unordered_map<std::uint64_t, Merge> merges_;
  std::unordered_map<std::string, Token> whole_words_;  // They bypass the merges.
};

}  // namespace frit::llm
