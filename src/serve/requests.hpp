#pragma once

#include <string_view>
#include <vector>

#include "serve/engine.hpp"

namespace frit::serve {

enum class Endpoint : std::uint8_t { Completions, Chat, Generate };

// What a request's body asks for.
struct Order {
  std::vector<Sequence> sequences;  // One for each choice.
  std::int64_t prompt_tokens = 0;
  std::vector<std::string> echoes;  // The start of each choice's text.
  bool streams = false;
  bool streams_usage = false;
};

// Raises `Refusal`, or what the tokenizer does.
Order read_order(Endpoint endpoint, std::string_view body, const llm::Model& model, std::int64_t context_length);

}  // namespace frit::serve
