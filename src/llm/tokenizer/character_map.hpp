#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace frit::llm {

// SentencePiece's table of replacements, which a tokenizer.json calls `Precompiled`. It is applied as `tokenizers`
// does, a grapheme at a time. SentencePiece itself takes the longest match, and so can give other text.
class CharacterMap {
 public:
  // Raises `FileError` if it is damaged.
  explicit CharacterMap(std::string_view base64);

  std::string operator()(std::string_view text) const;

 private:
  [[nodiscard]] std::optional<std::string_view> replace_shortest_prefix(std::string_view text) const;

  std::vector<std::uint32_t> units_;  // A double-array trie in the format of darts-clone.
  std::string replacements_;          // Each ends with a zero.
};

}  // namespace frit::llm
