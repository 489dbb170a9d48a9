#include "llm/grammar/characters.hpp"

#include <algorithm>
#include <string>

#include "llm/tokenizer/utf8.hpp"

namespace frit::llm::grammar {
namespace {

CharacterSet clipped(const CharacterSet& set, const CharacterSet& bounds) {
  CharacterSet result;
  for (const auto& [first, last] : set) {
    for (const auto& [low, high] : bounds) {
      if (first <= high && last >= low) result.emplace_back(std::max(first, low), std::min(last, high));
    }
  }
  return result;
}

// Splits a range of one encoded length until its bytes vary independently of each other.
void add_encodings(Expressions& all, char32_t first, char32_t last, std::vector<Expression>& encodings) {
  for (const char32_t low_bits : {0x3fU, 0xfffU, 0x3ffffU}) {
    if ((first | low_bits) == (last | low_bits)) break;
    const bool starts_inside = (first & low_bits) != 0;
    if (!starts_inside && (last & low_bits) == low_bits) continue;
    const char32_t split = starts_inside ? first | low_bits : (last & ~low_bits) - 1;
    add_encodings(all, first, split, encodings);
    return add_encodings(all, split + 1, last, encodings);
  }
  std::string low;
  std::string high;
  append_character(low, first);
  append_character(high, last);
  std::vector<Expression> bytes(low.size());
  for (std::size_t i = 0; i < low.size(); ++i)
    bytes[i] = all.range(static_cast<unsigned char>(low[i]), static_cast<unsigned char>(high[i]));
  encodings.push_back(all.sequence(bytes));
}

// What follows the backslash.
std::string escape_of(char32_t code) {
  constexpr std::u32string_view named = U"\"\\\b\f\n\r\t";
  if (const std::size_t at = named.find(code); at != std::u32string_view::npos) return {R"("\bfnrt)"[at]};
  return {'u', '0', '0', "01"[code / 16], "0123456789abcdef"[code % 16]};
}

}  // namespace

CharacterSet complement(CharacterSet set) {
  std::ranges::sort(set);
  CharacterSet gaps;
  char32_t next = 0;
  for (const auto& [first, last] : set) {
    if (first > next) gaps.emplace_back(next, first - 1);
    next = std::max<char32_t>(next, last + 1);
  }
  if (next <= last_character) gaps.emplace_back(next, last_character);
  return gaps;
}

Expression utf8_character(Expressions& all, const CharacterSet& set) {
  ByteSet ascii;
  for (const auto& [first, last] : clipped(set, {{0, 0x7f}})) {
    for (char32_t code = first; code <= last; ++code) ascii.set(code);
  }
  std::vector<Expression> encodings{all.bytes(ascii)};
  const CharacterSet by_length{{0x80, 0x7ff}, {0x800, 0xd7ff}, {0xe000, 0xffff}, {0x10000, last_character}};
  for (const auto& [first, last] : clipped(set, by_length)) add_encodings(all, first, last, encodings);
  return all.choice(encodings);
}

Expression json_character(Expressions& all, const CharacterSet& set) {
  const CharacterSet escaped{{0, 0x1f}, {'"', '"'}, {'\\', '\\'}};
  std::vector<Expression> escapes;
  for (const auto& [first, last] : clipped(set, escaped)) {
    for (char32_t code = first; code <= last; ++code) escapes.push_back(all.literal(escape_of(code)));
  }
  return all.choice(
      {utf8_character(all, clipped(set, complement(escaped))), all.sequence({all.literal("\\"), all.choice(escapes)})});
}

Expression any_json_character(Expressions& all) {
  const Expression hex = all.one_of("0123456789abcdefABCDEF");
  const Expression d = all.one_of("dD");
  const Expression basic = all.choice({all.sequence({all.one_of("0123456789abcefABCEF"), hex, hex, hex}),
                                       all.sequence({d, all.range('0', '7'), hex, hex})});
  const Expression surrogate_pair =
      all.sequence({d, all.one_of("89abAB"), hex, hex, all.literal("\\u"), d, all.one_of("cdefCDEF"), hex, hex});
  const Expression escape =
      all.choice({all.one_of(R"("\/bfnrt)"), all.sequence({all.literal("u"), all.choice({basic, surrogate_pair})})});
  return all.any_character(all.choice({utf8_character(all, complement({{0, 0x1f}, {'"', '"'}, {'\\', '\\'}})),
                                       all.sequence({all.literal("\\"), escape})}));
}

}  // namespace frit::llm::grammar
