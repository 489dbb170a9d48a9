#pragma once

#include <optional>
#include <string>

namespace frit::llm::grammar {

// A pattern for the strings of a JSON Schema `format`, in their usual spellings. It is empty for a format that any
// string has, and absent for one that is not known.
std::optional<std::string> pattern_of_format(const std::string& name);

}  // namespace frit::llm::grammar
