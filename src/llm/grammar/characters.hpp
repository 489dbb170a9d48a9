#pragma once

#include <utility>
#include <vector>

#include "llm/grammar/expressions.hpp"

namespace frit::llm::grammar {

inline constexpr char32_t last_character = 0x10ffff;

// Ranges of code points, with both ends, in any order.
using CharacterSet = std::vector<std::pair<char32_t, char32_t>>;

CharacterSet complement(CharacterSet set);

// One character of the set, in UTF-8.
Expression utf8_character(Expressions& all, const CharacterSet& set);
// One character of the set inside a JSON string. It is escaped only if it must be, so it has one spelling, and
// `both` and `without` work on characters as they do on bytes.
Expression json_character(Expressions& all, const CharacterSet& set);
// Any character inside a JSON string, in any spelling.
Expression any_json_character(Expressions& all);

}  // namespace frit::llm::grammar
