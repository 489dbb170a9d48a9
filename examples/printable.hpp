#pragma once

#include <bit>
#include <string>
#include <string_view>

// The length of the UTF-8 character that `bytes` starts with, or 0 if it is malformed or would steer a terminal.
inline std::size_t printable_length(std::string_view bytes) {
  const auto first = static_cast<unsigned char>(bytes[0]);
  const auto length = static_cast<std::size_t>(std::countl_one(first));
  if (length == 0) return (first >= ' ' && first != 0x7f) || first == '\n' || first == '\t' ? 1 : 0;
  if (length == 1 || length > 4 || length > bytes.size()) return 0;
  unsigned code = first & (0x7fU >> length);
  for (const char next : bytes.substr(1, length - 1)) {
    if ((next & 0xc0) != 0x80) return 0;
    code = code << 6 | (next & 0x3f);
  }
  const unsigned least = length == 2 ? 0xa0 : 1U << (5 * length - 4);
  return code >= least && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff) ? length : 0;
}

// Any bytes as valid UTF-8 without control characters.
inline std::string printable(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    const std::size_t length = printable_length(bytes);
    if (bytes[0] != '\r') text += length > 0 ? bytes.substr(0, length) : "\xef\xbf\xbd";
    bytes.remove_prefix(length > 0 ? length : 1);
  }
  return text;
}
