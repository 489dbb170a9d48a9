#pragma once

#include <array>
#include <charconv>
#include <string>

namespace frit::train {

inline std::string rounded(double value, int digits) {
  std::array<char, 32> letters{};
  char* const end = letters.data() + letters.size();
  return {letters.data(), std::to_chars(letters.data(), end, value, std::chars_format::general, digits).ptr};
}

}  // namespace frit::train
