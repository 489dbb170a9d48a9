#pragma once

#include "llm/grammar/expressions.hpp"

namespace frit::llm::grammar {

// The insides of the JSON strings in which an ECMAScript regular expression finds a match. The pattern is valid UTF-8.
// Raises `ValueError` for one that is malformed, or that uses what cannot be enforced.
Expression strings_matching(Expressions& all, std::string_view pattern);

}  // namespace frit::llm::grammar
