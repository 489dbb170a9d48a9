#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "llm/tokenizer/byte_pairs.hpp"
#include "llm/tokenizer/normalizer.hpp"
#include "llm/tokenizer/post_processor.hpp"
#include "llm/tokenizer/pre_tokenizer.hpp"
#include "llm/tokenizer/token_decoder.hpp"
#include "llm/tokenizer/tokenizer_config.hpp"
#include "llm/tokenizer/unigram.hpp"
#include "llm/tokenizer/word_pieces.hpp"

namespace frit::llm {

// What a tokenizer.json says, in the order in which it is applied.
struct TokenizerFile {
  struct Spelling {
    std::optional<std::string> token;  // An id may be unused.
    bool is_special = false;
  };
  using Model = std::variant<BytePairs, WordPieces, Unigram>;

  std::vector<AddedToken> added;
  Normalizer normalizer;
  PreTokenizer pre_tokenizer;
  Model model;
  PostProcessor post_processor;
  std::optional<Token> pad_id;
  std::vector<Spelling> spellings;  // By id.
  TokenDecoder decoder;
};

// The path is that of a tokenizer.json, or of BERT's vocab.txt.
TokenizerFile read_tokenizer_file(const std::filesystem::path& path, const TokenizerConfig& config);

}  // namespace frit::llm
