#pragma once

#include "llm/grammar/expressions.hpp"

namespace frit::llm::grammar {

// JSON texts that fit a JSON Schema. Raises `ValueError` if there are none, or if a keyword cannot be enforced.
Expression compile_schema(Expressions& all, std::string_view source);

}  // namespace frit::llm::grammar
