#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "core/text.hpp"

namespace frit {

// Why some JSON is too costly to parse, if it is. A parser that keeps the order of an object's members searches them
// for each new one, so the limit on one object is spread over several by the squares of their sizes.
inline std::optional<std::string> json_past_limits(std::string_view json) {
  constexpr int deepest = 32;
  constexpr std::int64_t most_members = 10'000;
  std::array<std::int64_t, deepest + 1> members{};
  std::int64_t comparisons = 0;
  int depth = 0;
  bool is_in_string = false;
  for (std::size_t i = 0; i < json.size(); ++i) {
    if (json[i] == '"') is_in_string = !is_in_string;
    if (is_in_string) {
      if (json[i] == '\\') ++i;
    } else if (json[i] == ']' || json[i] == '}') {
      if (depth > 0) --depth;
    } else if (json[i] == '[' || json[i] == '{') {
      if (++depth > deepest) return text("is nested more than ", deepest, " levels deep");
      members[depth] = 0;
    } else if (json[i] == ':' && (comparisons += members[depth]++) > most_members * most_members / 2) {
      return text("has an object of more than ", most_members, " members, or several very large ones");
    }
  }
  return std::nullopt;
}

}  // namespace frit
