#pragma once

#include "frit/llm/model.hpp"
#include "llm/generation/decoder.hpp"
#include "llm/generation/sampling_defaults.hpp"

namespace frit::llm {

struct Model::Parts {
  std::string name;
  Decoder decoder;
  Tokens end_tokens;
  SamplingDefaults sampling_defaults;
  std::optional<Tokenizer> tokenizer = {};
  std::string why_no_tokenizer = {};
};

// Raises unless there is at least one token, and the network knows them all.
void check_tokens(const char* operation, const Tokens& ids, const Decoder& decoder);

inline std::int64_t pages_for(std::int64_t tokens) {
  return (tokens + KeyValueCache::page_size - 1) / KeyValueCache::page_size;
}

}  // namespace frit::llm
