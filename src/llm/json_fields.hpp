#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "core/control_characters.hpp"
#include "core/text.hpp"
#include "llm/tokenizer/utf8.hpp"

// Checked reading of a tokenizer's files. Failures raise `FileError`, to which the caller adds the file's name.
namespace frit::llm {

using Json = nlohmann::json;

inline const Json& member(const Json& object, const char* name) {
  static const Json absent;
  const auto found = object.find(name);
  return found == object.end() ? absent : *found;
}

inline const std::string& string_in(const Json& value, const char* what) {
  if (!value.is_string()) fail<FileError>(what, " must be a string");
  return value.get_ref<const std::string&>();
}

inline const std::string& string_at(const Json& object, const char* name) {
  return string_in(member(object, name), name);
}

inline const Json& list_at(const Json& object, const char* name) {
  const Json& list = member(object, name);
  if (!list.is_array()) fail<FileError>(name, " must be a list");
  return list;
}

inline bool flag_at(const Json& object, const char* name, bool otherwise = false) {
  const Json& flag = member(object, name);
  if (!flag.is_null() && !flag.is_boolean()) fail<FileError>(name, " must be true or false");
  return flag.is_null() ? otherwise : flag.get<bool>();
}

inline std::int32_t count_at(const Json& object, const char* name) {
  const Json& value = member(object, name);
  if (!value.is_number_integer() || value < 0 || value > INT32_MAX)
    fail<FileError>(name, " must be a whole number from 0 to ", INT32_MAX);
  return value.get<std::int32_t>();
}

inline std::string shown(std::string_view name) {
  std::string start(name.substr(0, 60));
  return text("'", without_controls(take_characters(start)), "'");
}

}  // namespace frit::llm
