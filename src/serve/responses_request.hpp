#pragma once

#include "serve/fields.hpp"

namespace frit::serve {

// The body of /v1/chat/completions that asks for the same as this one of /v1/responses. Failures raise `Refusal`.
Json as_chat_request(const Json& request);
// What /v1/responses calls a field of that body.
std::string responses_name_of(const std::string& chat_field);

}  // namespace frit::serve
