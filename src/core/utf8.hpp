#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace frit {

constexpr bool starts_character(char byte) { return (byte & 0xc0) != 0x80; }

// A path's own conversions use the system's encoding, which on Windows is not UTF-8.
inline std::filesystem::path utf8_path(std::string_view name) { return std::u8string(name.begin(), name.end()); }
inline std::string utf8_name(const std::filesystem::path& path) {
  const std::u8string name = path.u8string();
  return {name.begin(), name.end()};
}

}  // namespace frit
