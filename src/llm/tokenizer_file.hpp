#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "llm/byte_pairs.hpp"
#include "llm/pattern.hpp"

namespace frit::llm {

struct AddedToken {
  std::string content;
  Token id;
  bool is_special;
  bool is_normalized;  // It is looked for after the normalizer has run.
  bool strips_left;
  bool strips_right;
};

// What a tokenizer.json says, in the order in which it is applied.
struct TokenizerFile {
  struct Spelling {
    std::string bytes;
    bool is_special = false;
  };

  std::vector<AddedToken> added;
  bool normalizes = false;  // To NFC.
  std::vector<Pattern> splits;
  bool adds_prefix_space = false;
  std::optional<Pattern> last_split;
  BytePairs pairs;
  Tokens before;
  Tokens after;
  std::vector<Spelling> spellings;  // By id.
};

TokenizerFile read_tokenizer_file(const std::filesystem::path& path);

struct ChatSettings {
  std::optional<std::string> source;                  // Of the template.
  std::map<std::string, std::string> special_tokens;  // Such as "bos_token".
};

ChatSettings read_chat_settings(const std::filesystem::path& folder);

}  // namespace frit::llm
