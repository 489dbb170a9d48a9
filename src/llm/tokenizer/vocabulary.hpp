#pragma once

#include <array>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "frit/llm/tokenizer.hpp"
#include "llm/tokenizer/trie.hpp"

namespace frit::llm {

inline constexpr Token no_token = -1;

// The tokens of a model in a tokenizer.json. It holds views of that JSON.
class Vocabulary {
 public:
  // The file has so many `added_tokens` besides.
  Vocabulary(const nlohmann::json& model, std::size_t added_tokens);

  [[nodiscard]] const std::unordered_map<std::string_view, Token>& ids() const { return ids_; }
  [[nodiscard]] const std::vector<std::optional<std::string_view>>& spellings() const { return spellings_; }
  [[nodiscard]] Token find(std::string_view spelled) const;
  // Of the tokens that start with `prefix`, without it.
  [[nodiscard]] Trie trie(std::string_view prefix = {}) const;
  // These raise `FileError`.
  [[nodiscard]] Token id_of(std::string_view spelled) const;
  [[nodiscard]] Token id_in(const nlohmann::json& number) const;

 private:
  void add(std::string_view spelled, Token id);

  std::size_t id_limit_;
  std::unordered_map<std::string_view, Token> ids_;
  std::vector<std::optional<std::string_view>> spellings_;  // By id.
};

// The tokens `<0x00>` to `<0xFF>`, which spell what the others cannot.
class ByteFallback {
 public:
  // It has none unless the model asks for them.
  ByteFallback(const nlohmann::json& model, const Vocabulary& vocabulary);

  [[nodiscard]] bool can_spell(std::string_view text) const;
  [[nodiscard]] Token of(char byte) const { return ids_[static_cast<unsigned char>(byte)]; }

 private:
  std::array<Token, 256> ids_{};
};

// The bytes of a byte-level token, unless it has other characters.
std::optional<std::string> bytes_of(std::string_view spelled);

}  // namespace frit::llm
