#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "llm/tokenizer/byte_pairs.hpp"
#include "llm/tokenizer/pattern.hpp"
#include "llm/tokenizer/tokenizer_config.hpp"

namespace frit::llm {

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

TokenizerFile read_tokenizer_file(const std::filesystem::path& path, const TokenizerConfig& config);

}  // namespace frit::llm
