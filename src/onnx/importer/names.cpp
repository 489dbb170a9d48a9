#include "onnx/importer/names.hpp"

#include <array>
#include <bit>

#include "core/control_characters.hpp"
#include "core/utf8.hpp"

namespace frit::onnx::importer {

std::string shown(std::string_view words) {
  std::size_t length = 200;
  const bool is_cut = words.size() > length;
  while (is_cut && length > 0 && !starts_character(words[length])) --length;
  std::string start(words.substr(0, length));
  if (!is_utf8(start)) {
    for (char& byte : start) byte = (byte & 0x80) != 0 ? '?' : byte;
  }
  return without_controls(start) + (is_cut ? "..." : "");
}

std::string in_quotes(std::string_view words) { return "'" + shown(words) + "'"; }

std::string path_in_quotes(const std::filesystem::path& path) { return "'" + without_controls(utf8_name(path)) + "'"; }

bool is_utf8(std::string_view words) {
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

}  // namespace frit::onnx::importer
