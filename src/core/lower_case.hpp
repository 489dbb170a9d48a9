#pragma once

#include <string>
#include <string_view>

namespace frit {

// Changes only ASCII letters, whatever the locale.
inline std::string lower_case(std::string_view letters) {
  std::string lower(letters);
  for (char& letter : lower) letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  return lower;
}

}  // namespace frit
