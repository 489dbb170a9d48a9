#include "llm/tokenizer/unicode.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <span>
#include <vector>

#include "llm/tokenizer/utf8.hpp"

namespace frit::llm {
namespace {

using Range = std::pair<char32_t, char32_t>;

// These tables list where utf8proc, at Unicode 17, and `tokenizers` disagree.

// Combining marks and canonical compositions that its normal forms do not know.
constexpr auto newer_in_normal_forms = std::to_array<Range>(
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

constexpr auto newer_compatibility_forms = std::to_array<Range>({{0x32ff, 0x32ff},
                                                                 {0xa7f1, 0xa7f4},
                                                                 {0xab69, 0xab69},
                                                                 {0x10781, 0x107ba},
                                                                 {0x1ccd6, 0x1ccf9},
                                                                 {0x1e030, 0x1e06d},
                                                                 {0x1f16c, 0x1f16c},
                                                                 {0x1fbf0, 0x1fbf9}});

// In these ranges it knows no punctuation, nonspacing mark or format character.
constexpr auto newer_in_categories = std::to_array<Range>(
    {{0x61d, 0x61d},     {0x7fd, 0x7fd},     {0x890, 0x8e2},     {0x9fd, 0x9fe},     {0xa76, 0xa76},
     {0xafa, 0xaff},     {0xb55, 0xb55},     {0xc04, 0xc3c},     {0xc77, 0xc77},     {0xc84, 0xc84},
     {0xd00, 0xd00},     {0xd3b, 0xd3c},     {0xd81, 0xd81},     {0xeba, 0xeba},     {0xece, 0xece},
     {0x180f, 0x1886},   {0x1abf, 0x1aeb},   {0x1b4e, 0x1b4f},   {0x1b7d, 0x1b7f},   {0x1df6, 0x1dfb},
     {0x2e43, 0x2e5d},   {0xa82c, 0xa82c},   {0xa8c5, 0xa8c5},   {0xa8ff, 0xa8ff},   {0xa9bd, 0xa9bd},
     {0x10d24, 0x10f89}, {0x11070, 0x11074}, {0x110c2, 0x110cd}, {0x111c9, 0x111c9}, {0x111cf, 0x111cf},
     {0x1123e, 0x11241}, {0x1133b, 0x1133b}, {0x113bb, 0x1145e}, {0x11660, 0x1166c}, {0x116b9, 0x116b9},
     {0x1182f, 0x11fff}, {0x12ff1, 0x1612f}, {0x16d6d, 0x16f4f}, {0x16fe2, 0x16fe4}, {0x1cf00, 0x1cf46},
     {0x1e000, 0x1e6f5}, {0x1e944, 0x1e95f}});

// In these, `StripAccents` knows no mark.
constexpr auto newer_marks = std::to_array<Range>(
    {{0x7fd, 0x7fd},     {0x897, 0x8d3},     {0x9fe, 0x9fe},     {0xafa, 0xaff},     {0xb55, 0xb55},
     {0xc04, 0xc3c},     {0xcf3, 0xd00},     {0xd3b, 0xd3c},     {0xd81, 0xd81},     {0xeba, 0xeba},
     {0xece, 0xece},     {0x1715, 0x1715},   {0x180f, 0x180f},   {0x1abf, 0x1aeb},   {0x1cf7, 0x1cf7},
     {0x1df6, 0x1dfa},   {0xa82c, 0xa82c},   {0xa8ff, 0xa8ff},   {0x10d24, 0x10f85}, {0x11070, 0x11074},
     {0x110c2, 0x110c2}, {0x11145, 0x11146}, {0x111c9, 0x111c9}, {0x111ce, 0x111cf}, {0x11241, 0x11241},
     {0x1133b, 0x1133b}, {0x113b8, 0x113e2}, {0x1145e, 0x1145e}, {0x1182c, 0x11b67}, {0x11d31, 0x1612f},
     {0x16f4f, 0x16f4f}, {0x16f7f, 0x16f87}, {0x16fe4, 0x16ff1}, {0x1cf00, 0x1cf46}, {0x1e08f, 0x1e6f5}});

bool is_in(std::span<const Range> ranges, char32_t code) {
  const auto range = std::ranges::lower_bound(ranges, code, {}, &Range::second);
  return range != ranges.end() && range->first <= code;
}

bool has_category(char32_t code, utf8proc_category_t first, utf8proc_category_t last) {
  const utf8proc_category_t category = utf8proc_category(static_cast<utf8proc_int32_t>(code));
  return category >= first && category <= last;
}

bool had_category(char32_t code, utf8proc_category_t first, utf8proc_category_t last) {
  return has_category(code, first, last) && !is_in(newer_in_categories, code);
}

int combining_class(utf8proc_int32_t code) { return utf8proc_get_property(code)->combining_class; }

// utf8proc's own routine orders combining marks in quadratic time, so that step is done here.
std::string normalized_by_utf8proc(std::string_view text, NormalForm form) {
  const auto splits = static_cast<utf8proc_option_t>(UTF8PROC_DECOMPOSE | (form.is_compatible ? UTF8PROC_COMPAT : 0));
  std::vector<utf8proc_int32_t> codes;
  for (std::size_t position = 0; position < text.size();) {
    const auto code = static_cast<utf8proc_int32_t>(next_character(text, position));
    std::array<utf8proc_int32_t, 18> parts{};  // U+FDFA has so many.
    const auto count = utf8proc_decompose_char(code, parts.data(), parts.size(), splits, nullptr);
    codes.insert(codes.end(), parts.begin(), parts.begin() + count);
  }
  for (auto start = codes.begin(); start != codes.end();) {
    const auto end = std::ranges::find(start, codes.end(), 0, combining_class);
    if (end - start > 1) std::ranges::stable_sort(start, end, {}, combining_class);
    start = end == start ? end + 1 : end;
  }
  const auto count = std::ssize(codes);
  codes.push_back(0);  // Room for the terminator.
  const auto joins = static_cast<utf8proc_option_t>(UTF8PROC_STABLE | (form.composes ? UTF8PROC_COMPOSE : 0));
  const auto length = utf8proc_reencode(codes.data(), count, joins);
  return {reinterpret_cast<const char*>(codes.data()), static_cast<std::size_t>(length)};
}

}  // namespace

bool is_invisible(char32_t code) {
  if (code < 0x80) return code < ' ' || code == 0x7f;
  return had_category(code, UTF8PROC_CATEGORY_CC, UTF8PROC_CATEGORY_CO);
}

bool is_punctuation(char32_t code) {
  if (code < 0x80)
    return code > ' ' && code < 0x7f && (code < '0' || code > '9') && ((code | 32) < 'a' || (code | 32) > 'z');
  return code == 0x166d || code == 0x111c9 || had_category(code, UTF8PROC_CATEGORY_PC, UTF8PROC_CATEGORY_PO);
}

bool is_mark(char32_t code) {
  return code == 0x1cf2 || code == 0x1cf3 ||
         (has_category(code, UTF8PROC_CATEGORY_MN, UTF8PROC_CATEGORY_ME) && !is_in(newer_marks, code));
}

bool is_nonspacing_mark(char32_t code) {
  return code >= 0x300 &&
         (code == 0x1734 || code == 0x1171e || had_category(code, UTF8PROC_CATEGORY_MN, UTF8PROC_CATEGORY_MN));
}

std::string normalized(std::string_view text, NormalForm form) {
  const unsigned plain = form.composes && !form.is_compatible ? 0xcc : 0x80;  // NFC changes nothing below U+0300.
  if (std::ranges::all_of(text, [&](unsigned char byte) { return byte < plain; })) return std::string(text);
  std::string result;
  std::size_t done = 0;
  for (std::size_t position = 0; position < text.size();) {
    const std::size_t start = position;
    const char32_t code = next_character(text, position);
    if (!is_in(newer_in_normal_forms, code) && !is_in(newer_compatibility_forms, code)) continue;
    result.append(normalized_by_utf8proc(text.substr(done, start - done), form))
        .append(text.substr(start, position - start));
    done = position;
  }
  return result + normalized_by_utf8proc(text.substr(done), form);
}

std::string lowercase(std::string_view text) {
  std::string result;
  result.reserve(text.size());
  for (std::size_t position = 0; position < text.size();) {
    const char32_t code = next_character(text, position);
    append_character(result, utf8proc_tolower(static_cast<utf8proc_int32_t>(code)));
    if (code == 0x130) append_character(result, 0x307);  // A dotted capital I keeps its dot.
  }
  return result;
}

std::string_view first_grapheme_of(std::string_view text) {
  std::size_t end = 0;
  utf8proc_int32_t state = 0;
  for (char32_t code = next_character(text, end); end < text.size();) {
    std::size_t after = end;
    const char32_t next = next_character(text, after);
    if (code < 0x80 && next < 0x80 && code != '\r') break;
    if (utf8proc_grapheme_break_stateful(static_cast<utf8proc_int32_t>(code), static_cast<utf8proc_int32_t>(next),
                                         &state))
      break;
    code = next;
    end = after;
  }
  return text.substr(0, end);
}

}  // namespace frit::llm
