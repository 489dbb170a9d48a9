#pragma once

#include "frit/llm/generation.hpp"
#include "ops/runtime/later_read.hpp"

namespace frit::llm {

// The log-probabilities of one token for each row of logits, with the likeliest tokens, on their way to the host.
class Logprobs {
 public:
  static constexpr std::int64_t most_alternatives = 20;

  Logprobs(const Tensor& logits, const Tensor& tokens, std::int64_t alternatives);

  // Waits for them. `token` is the row's, and there may be fewer alternatives than were computed.
  TokenLogprob at(std::int64_t row, Token token, std::int64_t alternatives);

 private:
  std::int64_t alternatives_;
  ops::LaterRead read_;
  // In each row the bits of the token's and the alternatives' floats, then their ids.
  std::vector<std::int32_t> words_;
};

}  // namespace frit::llm
