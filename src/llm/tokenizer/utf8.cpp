#include "llm/tokenizer/utf8.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <vector>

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

bool is_space(char32_t code, Spaces kind) {
  if ((code >= 9 && code <= 13) || code == 0x85 || (kind == Spaces::Python && code >= 0x1c && code <= 0x1f))
    return true;
  const utf8proc_category_t category = utf8proc_category(static_cast<utf8proc_int32_t>(code));
  return category == UTF8PROC_CATEGORY_ZS || category == UTF8PROC_CATEGORY_ZL || category == UTF8PROC_CATEGORY_ZP;
}

int combining_class(utf8proc_int32_t code) { return utf8proc_get_property(code)->combining_class; }

// The marks and compositions that Unicode has gained, up to version 17, since the tables of `tokenizers` were made.
// Models are trained on text in which these were left as they stood.
bool is_unknown_to_tokenizers(char32_t code) {
  using Range = std::pair<char32_t, char32_t>;
  static constexpr auto ranges = std::to_array<Range>(
      {{0x7fd, 0x7fd},     {0x897, 0x89f},     {0x8ca, 0x8d3},     {0x9fe, 0x9fe},     {0xc3c, 0xc3c},
       {0xd3b, 0xd3c},     {0xeba, 0xeba},     {0x1715, 0x1715},   {0x1abf, 0x1add},   {0x1ae0, 0x1aeb},
       {0x1df6, 0x1dfa},   {0xa82c, 0xa82c},   {0x105c9, 0x105c9}, {0x105d2, 0x105d2}, {0x105da, 0x105da},
       {0x105e4, 0x105e4}, {0x10d24, 0x10d27}, {0x10d69, 0x10d6d}, {0x10eab, 0x10eac}, {0x10efa, 0x10efb},
       {0x10efd, 0x10eff}, {0x10f46, 0x10f50}, {0x10f82, 0x10f85}, {0x11070, 0x11070}, {0x1133b, 0x1133b},
       {0x11382, 0x11385}, {0x1138b, 0x1138b}, {0x1138e, 0x1138e}, {0x11390, 0x11391}, {0x113c2, 0x113c2},
       {0x113c5, 0x113c5}, {0x113c7, 0x113c8}, {0x113ce, 0x113d0}, {0x1145e, 0x1145e}, {0x11839, 0x1183a},
       {0x11935, 0x11935}, {0x11938, 0x11938}, {0x1193d, 0x1193e}, {0x11943, 0x11943}, {0x119e0, 0x119e0},
       {0x11a34, 0x11a34}, {0x11a47, 0x11a47}, {0x11a99, 0x11a99}, {0x11d42, 0x11d42}, {0x11d44, 0x11d45},
       {0x11d97, 0x11d97}, {0x11f41, 0x11f42}, {0x1611e, 0x1611e}, {0x16121, 0x16129}, {0x1612f, 0x1612f},
       {0x16d63, 0x16d63}, {0x16d67, 0x16d6a}, {0x16ff0, 0x16ff1}, {0x1e08f, 0x1e08f}, {0x1e130, 0x1e136},
       {0x1e2ae, 0x1e2ae}, {0x1e2ec, 0x1e2ef}, {0x1e4ec, 0x1e4ef}, {0x1e5ee, 0x1e5ef}, {0x1e6e3, 0x1e6e3},
       {0x1e6e6, 0x1e6e6}, {0x1e6ee, 0x1e6ef}, {0x1e6f5, 0x1e6f5}});
  const auto* const range = std::ranges::lower_bound(ranges, code, {}, &Range::second);
  return range != ranges.end() && range->first <= code;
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
  const std::size_t length = first_character(text.substr(position)).length;
  char32_t code = static_cast<unsigned char>(text[position]) & (length == 1 ? 0xffU : 0x7fU >> length);
  for (std::size_t i = 1; i < length; ++i) code = code << 6 | (text[position + i] & 0x3f);
  position += length;
  return code;
}

std::size_t skip_spaces(std::string_view text, std::size_t position, Spaces kind) {
  for (std::size_t next = position; next < text.size() && is_space(next_character(text, next), kind);) position = next;
  return position;
}

std::size_t skip_spaces_back(std::string_view text, std::size_t position, Spaces kind) {
  while (position > 0) {
    std::size_t start = position - 1;
    while (start > 0 && !starts_character(text[start])) --start;
    if (std::size_t next = start; !is_space(next_character(text, next), kind)) break;
    position = start;
  }
  return position;
}

namespace {

// utf8proc's own routine orders combining marks in quadratic time, so that step is done here.
std::string composed(std::string_view text) {
  std::vector<utf8proc_int32_t> codes;
  for (std::size_t position = 0; position < text.size();) {
    const auto code = static_cast<utf8proc_int32_t>(next_character(text, position));
    std::array<utf8proc_int32_t, 8> parts{};
    const auto count = utf8proc_decompose_char(code, parts.data(), parts.size(), UTF8PROC_DECOMPOSE, nullptr);
    codes.insert(codes.end(), parts.begin(), parts.begin() + count);
  }
  for (auto start = codes.begin(); start != codes.end();) {
    const auto end = std::ranges::find(start, codes.end(), 0, combining_class);
    if (end - start > 1) std::ranges::stable_sort(start, end, {}, combining_class);
    start = end == start ? end + 1 : end;
  }
  const auto count = std::ssize(codes);
  codes.push_back(0);  // Room for the terminator.
  const auto length =
      utf8proc_reencode(codes.data(), count, static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE));
  return {reinterpret_cast<const char*>(codes.data()), static_cast<std::size_t>(length)};
}

}  // namespace

std::string to_nfc(std::string_view text) {
  if (std::ranges::all_of(text, [](unsigned char byte) { return byte < 0xcc; })) return std::string(text);  // < U+0300
  std::string result;
  std::size_t done = 0;
  for (std::size_t position = 0; position < text.size();) {
    const std::size_t start = position;
    if (!is_unknown_to_tokenizers(next_character(text, position))) continue;
    result.append(composed(text.substr(done, start - done))).append(text.substr(start, position - start));
    done = position;
  }
  return result + composed(text.substr(done));
}

}  // namespace frit::llm
