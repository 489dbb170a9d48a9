#pragma once

#include "frit/llm/model.hpp"
#include "llm/generation/decoder.hpp"
#include "llm/generation/sampling_defaults.hpp"

namespace frit::llm {

struct ModelParts {
  // Raises if there is none.
  [[nodiscard]] const Tokenizer& needed_tokenizer() const;

  std::string name;
  Decoder decoder;
  Tokens end_tokens;
  SamplingDefaults sampling_defaults;
  std::optional<Tokenizer> tokenizer = {};
  std::string why_no_tokenizer = {};
};

struct Model::Parts : ModelParts {};

// Raises unless there is at least one token, and the network knows them all.
void check_tokens(const char* operation, const Tokens& ids, const Decoder& decoder);

}  // namespace frit::llm
