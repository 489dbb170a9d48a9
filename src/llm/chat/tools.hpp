#pragma once

#include "llm/templates/chat_template.hpp"

namespace frit::llm {

// Null if it is absent or null, or if `object` is no object.
const jinja::Value* json_member(const jinja::Value& object, std::string_view name);
// Raises `ValueError` for a member of another type.
std::optional<std::string> string_member(const jinja::Value& object, std::string_view name);

struct Tool {
  std::string name;
  std::string definition;  // The whole JSON, on one line.
  std::string schema;      // Of the arguments. Only objects fit it.
  bool is_strict = false;
};

// Raises `ValueError` for what is no function, and for names that cannot be told apart or written in a call.
std::vector<Tool> read_tools(const std::vector<std::string>& definitions);

}  // namespace frit::llm
