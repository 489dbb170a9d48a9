#pragma once

#include <string_view>

#include "llm/tokenizer/tokenizer_config.hpp"

namespace frit::llm {

// The tokenizer.json that a vocab.txt stands for. That file has a token on each line.
nlohmann::json describe_bert_tokenizer(std::string_view lines, const TokenizerConfig& config);

}  // namespace frit::llm
