#pragma once

#include <filesystem>
#include <map>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "frit/llm/tokenizer.hpp"

namespace frit::llm {

struct AddedToken {
  std::string content;
  Token id = -1;
  bool is_special = false;
  bool is_normalized = false;  // It is looked for after the normalizer has run.
  bool strips_left = false;
  bool strips_right = false;
  bool is_single_word = false;
};

AddedToken read_added_token(const nlohmann::json& token, Token id);

struct ConfiguredToken {
  AddedToken token;  // Its id is -1 if the configuration gives none.
  const char* source;
  bool yields;  // To an added token of the same spelling.
};

// What the files beside tokenizer.json change in it.
struct TokenizerConfig {
  std::vector<ConfiguredToken> added;               // In the order in which they get their ids.
  std::map<std::string, std::string> named_tokens;  // Such as "bos_token".
  std::optional<bool> adds_prefix_space;
  bool splits_special_tokens = false;
  bool is_bert = false;
  std::map<std::string, bool> bert_normalizer;  // Settings that replace the file's.
  std::optional<std::int64_t> max_length;
  std::optional<Token> pad_id;  // The model's, for want of a "pad_token".
  Side padding_side = Side::Right;
  Side truncation_side = Side::Right;
};

// Reads them in the order of transformers' `AutoTokenizer`.
TokenizerConfig read_tokenizer_config(const std::filesystem::path& folder);

// `name` is "default", or that of a further template.
std::optional<std::string> read_chat_template(const std::filesystem::path& folder, const std::string& name);

}  // namespace frit::llm
