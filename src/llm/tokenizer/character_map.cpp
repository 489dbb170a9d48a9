#include "llm/tokenizer/character_map.hpp"

#include <boost/archive/iterators/binary_from_base64.hpp>
#include <boost/archive/iterators/transform_width.hpp>
#include <cstring>

#include "core/text.hpp"
#include "core/utf8.hpp"
#include "llm/tokenizer/unicode.hpp"
#include "llm/tokenizer/utf8.hpp"

namespace frit::llm {
namespace {

constexpr std::uint32_t holds_value = 1U << 31;
constexpr std::uint32_t ends_key = 1U << 8;
constexpr std::size_t longest_grapheme = 5;  // In bytes. A longer one is replaced a character at a time.

std::uint32_t offset_of(std::uint32_t unit) { return (unit >> 10) << ((unit & (1U << 9)) != 0 ? 8 : 0); }

[[noreturn]] void refuse_damaged() { fail<FileError>("precompiled_charsmap is damaged"); }

std::string from_base64(std::string_view digits) {
  namespace iterators = boost::archive::iterators;
  using Bytes = iterators::transform_width<iterators::binary_from_base64<std::string_view::const_iterator>, 8, 6>;
  if (digits.size() % 4 != 0) refuse_damaged();
  try {
    return {Bytes(digits.begin()), Bytes(digits.end())};  // The padding adds zeros, which do no harm.
  } catch (const iterators::dataflow_exception&) {
    refuse_damaged();
  }
}

}  // namespace

CharacterMap::CharacterMap(std::string_view base64) {
  const std::string bytes = from_base64(base64);
  std::uint32_t trie_bytes = 0;
  if (bytes.size() < 4) refuse_damaged();
  std::memcpy(&trie_bytes, bytes.data(), 4);
  if (trie_bytes == 0 || trie_bytes % 4 != 0 || trie_bytes > bytes.size() - 4) refuse_damaged();
  units_.resize(trie_bytes / 4);
  std::memcpy(units_.data(), bytes.data() + 4, trie_bytes);
  replacements_ = bytes.substr(4 + std::size_t{trie_bytes});
  if (std::string rest = replacements_; take_characters(rest) != replacements_) refuse_damaged();
  for (const std::uint32_t unit : units_) {
    const std::uint32_t start = unit & ~holds_value;
    if (start != unit && (start >= replacements_.size() || !starts_character(replacements_[start]))) refuse_damaged();
  }
}

std::optional<std::string_view> CharacterMap::replace_shortest_prefix(std::string_view text) const {
  std::uint32_t place = offset_of(units_[0]);
  for (const unsigned char byte : text) {
    place ^= byte;
    if (byte == 0 || place >= units_.size() || (units_[place] & (holds_value | 0xff)) != byte) break;
    const std::uint32_t unit = units_[place];
    place ^= offset_of(unit);
    if ((unit & ends_key) != 0 && place < units_.size() && (units_[place] & holds_value) != 0)
      return replacements_.c_str() + (units_[place] & ~holds_value);
  }
  return std::nullopt;
}

std::string CharacterMap::operator()(std::string_view text) const {
  std::string result;
  result.reserve(text.size());
  while (!text.empty()) {
    std::string_view grapheme = first_grapheme_of(text);
    text.remove_prefix(grapheme.size());
    const bool is_short_cluster =
        grapheme.size() <= longest_grapheme && first_character_of(grapheme).size() < grapheme.size();
    if (const auto whole = is_short_cluster ? replace_shortest_prefix(grapheme) : std::nullopt) {
      result += *whole;
      continue;
    }
    while (!grapheme.empty()) {
      const std::string_view character = first_character_of(grapheme);
      result += replace_shortest_prefix(character).value_or(character);
      grapheme.remove_prefix(character.size());
    }
  }
  return result;
}

}  // namespace frit::llm
