#pragma once

#include <optional>

#include "llm/templates/jinja.hpp"

// Each removes a literal from the start of `source`, or gives nothing if that is malformed.
namespace frit::llm::jinja {

std::optional<Value> take_number(std::string_view& source);
// `source` starts with the quote.
std::optional<std::string> take_string(std::string_view& source);

}  // namespace frit::llm::jinja
