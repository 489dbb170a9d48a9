#pragma once

#include "frit/llm/chat.hpp"
#include "serve/fields.hpp"

// The fields of a chat request that make its prompt and its grammar. Failures raise `Refusal`.
namespace frit::serve {

std::vector<llm::Message> read_messages(const Json& request);
llm::ChatOptions read_chat_options(const Json& request);
// The JSON Schema of `response_format`. It is empty for plain text.
std::string read_response_schema(const Json& request);

}  // namespace frit::serve
