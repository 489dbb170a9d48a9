#pragma once

#include <exception>

#include "serve/fields.hpp"
#include "serve/http.hpp"

// What the replies of all routes have in common.
namespace frit::serve {

std::int64_t unix_time();
// `prefix`, and a number that no other reply of this process has.
std::string new_id(std::string_view prefix);

// With U+FFFD for bytes that are not UTF-8, which an error may quote from a request.
std::string spelled(const Json& value);
// Appends valid UTF-8 as a JSON string. It is much cheaper than making a `Json`, so streams use it for each token.
void append_json_string(std::string& out, std::string_view utf8);

Refusal refusal_for(const std::exception_ptr& thrown);
Json error_of(const Refusal& refusal);
Reply reply_for(const Refusal& refusal);
// Server-sent events.
Reply event_stream(std::function<void(const Send&, const IsConnected&)> stream);

}  // namespace frit::serve
