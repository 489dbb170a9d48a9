#pragma once

#include <array>
#include <bit>
#include <filesystem>
#include <string>
#include <string_view>

namespace frit {

constexpr bool starts_character(char byte) { return (byte & 0xc0) != 0x80; }

inline bool is_utf8(std::string_view words) {
  constexpr std::array<char32_t, 5> least{0, 0, 0x80, 0x800, 0x10000};
  for (std::size_t i = 0; i < words.size();) {
    const auto first = static_cast<unsigned char>(words[i++]);
    const int length = std::countl_one(first);
    if (length == 0) continue;
    if (length == 1 || length > 4) return false;
    char32_t code = first & (0x7F >> length);
    for (int more = 1; more < length; ++more) {
      if (i == words.size() || starts_character(words[i])) return false;
      code = code << 6 | (words[i++] & 0x3F);
    }
    if (code < least[length] || code > 0x10FFFF || (code >= 0xD800 && code < 0xE000)) return false;
  }
  return true;
}

// A path's own conversions use the system's encoding, which on Windows is not UTF-8.
inline std::filesystem::path utf8_path(std::string_view name) { return std::u8string(name.begin(), name.end()); }
inline std::string utf8_name(const std::filesystem::path& path) {
  const std::u8string name = path.u8string();
  return {name.begin(), name.end()};
}

}  // namespace frit
