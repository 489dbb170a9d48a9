#pragma once

#include <vector>

#include "llm/json_fields.hpp"
#include "llm/tokenizer/pattern.hpp"

// What the readers of the parts of a tokenizer.json share.
namespace frit::llm {

[[noreturn]] inline void refuse(const char* part, std::string_view name) {
  fail<FileError>("the ", part, " ", shown(name), " is not supported");
}

// The stages of a part that may be absent, one stage, or a sequence with them under `list`.
inline std::vector<const Json*> stages_of(const Json& part, const char* list, int depth = 0) {
  constexpr int deepest = 8;
  constexpr std::size_t most_stages = 64;
  if (part.is_null()) return {};
  if (depth > deepest) fail<FileError>(list, " are nested too deeply");
  if (string_at(part, "type") != "Sequence") return {&part};
  std::vector<const Json*> stages;
  for (const Json& inner : list_at(part, list)) {
    for (const Json* stage : stages_of(inner, list, depth + 1)) stages.push_back(stage);
    if (stages.size() > most_stages) fail<FileError>("there are more than ", most_stages, " ", list);
  }
  return stages;
}

inline constexpr std::size_t longest_insertion = 1024;

// Text that a stage may put in many times.
inline const std::string& insertion_at(const Json& stage, const char* name) {
  const std::string& inserted = string_at(stage, name);
  if (inserted.size() > longest_insertion) fail<FileError>(name, " is longer than ", longest_insertion, " bytes");
  return inserted;
}

inline const std::string& character_at(const Json& stage, const char* name) {
  const std::string& character = string_at(stage, name);
  if (character.empty() || first_character_of(character) != character) fail<FileError>(name, " must be one character");
  return character;
}

inline Pattern pattern_of(const Json& stage) {
  const Json& pattern = member(stage, "pattern");
  const bool is_literal = pattern.contains("String");
  return Pattern(string_at(pattern, is_literal ? "String" : "Regex"), is_literal);
}

// Which pieces of a text `Metaspace` starts with its mark.
enum class PrependScheme : std::uint8_t { Always, First, Never };

inline PrependScheme prepend_scheme_of(const Json& metaspace) {
  if (member(metaspace, "prepend_scheme").is_null())
    return flag_at(metaspace, "add_prefix_space", true) ? PrependScheme::Always : PrependScheme::Never;
  const std::string& scheme = string_at(metaspace, "prepend_scheme");
  if (scheme == "always") return PrependScheme::Always;
  if (scheme == "first") return PrependScheme::First;
  if (scheme != "never") refuse("prepend_scheme", scheme);
  return PrependScheme::Never;
}

}  // namespace frit::llm
