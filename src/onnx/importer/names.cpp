#include "onnx/importer/names.hpp"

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

}  // namespace frit::onnx::importer
