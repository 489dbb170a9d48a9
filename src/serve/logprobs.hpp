#pragma once

#include <span>

#include "frit/llm/generation.hpp"
#include "serve/fields.hpp"

// OpenAI's two forms of log-probabilities.
namespace frit::serve {

// A chat's: a list with an object for each token.
Json chat_logprobs(const llm::Tokenizer& tokenizer, std::span<const llm::TokenLogprob> logprobs);

// A text completion's: four lists, with an item for each token. One object serves one choice.
class TextLogprobs {
 public:
  // An echoed prompt starts with `first_echoed`, which has no probability.
  TextLogprobs(const llm::Tokenizer& tokenizer, std::optional<llm::Token> first_echoed);

  // For the tokens that follow those of the last call.
  Json next(std::span<const llm::TokenLogprob> logprobs);

 private:
  const llm::Tokenizer& tokenizer_;
  std::optional<llm::Token> first_echoed_;
  llm::DecodeStream text_;
  std::int64_t offset_ = 0;  // In characters.
};

}  // namespace frit::serve
