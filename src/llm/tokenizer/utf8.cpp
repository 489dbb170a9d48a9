#include "llm/tokenizer/utf8.hpp"

#include <utf8proc.h>

#include <array>

#include "core/text.hpp"
#include "core/utf8.hpp"

namespace frit::llm {
namespace {

struct Prefix {
  std::size_t length;  // Of the character, or of as much of one as there is, and at least 1.
  bool is_whole;
  bool may_go_on;
};

Prefix first_character(std::string_view bytes) {
  const auto first = static_cast<unsigned char>(bytes[0]);
  if (first < 0xc2 || first > 0xf4) return {1, first < 0x80, false};
  const std::size_t length = first < 0xe0 ? 2 : first < 0xf0 ? 3 : 4;
  // The second byte rules out overlong forms, surrogates and what lies beyond U+10FFFF.
  unsigned low = first == 0xe0 ? 0xa0 : first == 0xf0 ? 0x90 : 0x80;
  unsigned high = first == 0xed ? 0x9f : first == 0xf4 ? 0x8f : 0xbf;
  for (std::size_t i = 1; i < length; ++i, low = 0x80, high = 0xbf) {
    if (i == bytes.size()) return {i, false, true};
    const auto next = static_cast<unsigned char>(bytes[i]);
    if (next < low || next > high) return {i, false, false};
  }
  return {length, true, false};
}

}  // namespace

void check_utf8(std::string_view what, std::string_view bytes) {
  for (std::size_t position = 0; position < bytes.size();) {
    const Prefix prefix = first_character(bytes.substr(position));
    if (!prefix.is_whole) fail<ValueError>(what, " is not valid UTF-8, at byte ", position);
    position += prefix.length;
  }
}

std::string take_characters(std::string& bytes) {
  std::string taken;
  std::string_view rest = bytes;
  while (!rest.empty()) {
    const Prefix prefix = first_character(rest);
    if (prefix.may_go_on) break;
    taken += prefix.is_whole ? rest.substr(0, prefix.length) : replacement_character;
    rest.remove_prefix(prefix.length);
  }
  bytes.erase(0, bytes.size() - rest.size());
  return taken;
}

char32_t next_character(std::string_view text, std::size_t& position) {
  if (static_cast<unsigned char>(text[position]) < 0x80) return static_cast<char32_t>(text[position++]);
  const std::size_t length = first_character(text.substr(position)).length;
  char32_t code = static_cast<unsigned char>(text[position]) & (length == 1 ? 0xffU : 0x7fU >> length);
  for (std::size_t i = 1; i < length; ++i) code = code << 6 | (text[position + i] & 0x3f);
  position += length;
  return code;
}

void append_character(std::string& text, char32_t code) {
  if (code < 0x80) return text.push_back(static_cast<char>(code));
  std::array<utf8proc_uint8_t, 4> bytes{};
  text.append(bytes.begin(), bytes.begin() + utf8proc_encode_char(static_cast<utf8proc_int32_t>(code), bytes.data()));
}

std::string_view first_character_of(std::string_view text) {
  return text.substr(0, text.empty() ? 0 : first_character(text).length);
}

std::string_view last_character_of(std::string_view text) {
  std::size_t start = text.empty() ? 0 : text.size() - 1;
  while (start > 0 && !starts_character(text[start])) --start;
  return text.substr(start);
}

bool is_space(char32_t code, Spaces kind) {
  if ((code >= 9 && code <= 13) || code == 0x85 || (kind == Spaces::Python && code >= 0x1c && code <= 0x1f))
    return true;
  if (code < 0x80) return code == ' ';
  const utf8proc_category_t category = utf8proc_category(static_cast<utf8proc_int32_t>(code));
  return category == UTF8PROC_CATEGORY_ZS || category == UTF8PROC_CATEGORY_ZL || category == UTF8PROC_CATEGORY_ZP;
}

std::size_t skip_spaces(std::string_view text, std::size_t position, Spaces kind) {
  for (std::size_t next = position; next < text.size() && is_space(next_character(text, next), kind);) position = next;
  return position;
}

std::size_t skip_spaces_back(std::string_view text, std::size_t position, Spaces kind) {
  while (position > 0) {
    const std::size_t start = position - last_character_of(text.substr(0, position)).size();
    if (std::size_t next = start; !is_space(next_character(text, next), kind)) break;
    position = start;
  }
  return position;
}

}  // namespace frit::llm
