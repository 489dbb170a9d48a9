#pragma once

#include <filesystem>
#include <vector>

#include "frit/llm/tokenizer.hpp"

// A language model's training data, from the file to tokens.
namespace frit::models {

struct Sequence {
  llm::Tokens ids;
  std::vector<bool> is_target;  // Whether the loss counts the prediction of this token. Never so for the first.
};

// What one line of the file gives.
struct TokenizedExample {
  std::int64_t line = 0;
  std::vector<Sequence> sequences;
  bool is_cut = false;
};

// No sequence is longer than `max_length`: plain text is split, and any other loses its end.
std::vector<TokenizedExample> read_sequences(const std::filesystem::path& path, const std::string& text_field,
                                             const llm::Tokenizer& tokenizer, const llm::Tokens& end_tokens,
                                             std::int64_t max_length);

}  // namespace frit::models
