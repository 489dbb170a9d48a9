#include "llm/tokenizer/vocabulary.hpp"

#include <algorithm>

#include "llm/json_fields.hpp"

namespace frit::llm {
namespace {

constexpr std::size_t most_unused_ids = 1 << 16;

}  // namespace

Vocabulary::Vocabulary(const Json& model, std::size_t added_tokens)
    : id_limit_(member(model, "vocab").size() + added_tokens + most_unused_ids) {
  const Json& tokens = member(model, "vocab");
  ids_.reserve(tokens.size());
  if (tokens.is_object()) {
    for (const auto& [spelled, id] : tokens.get_ref<const Json::object_t&>()) add(spelled, id_in(id));
    return;
  }
  if (!tokens.is_array()) fail<FileError>("it has no model with a vocab");
  for (Token id = 0; const Json& scored : tokens) {
    if (!scored.is_array() || scored.size() != 2 || !scored[1].is_number())
      fail<FileError>("each entry of a vocab that is a list must be a token and its score");
    add(string_in(scored[0], "a token"), id++);
  }
}

void Vocabulary::add(std::string_view spelled, Token id) {
  ids_[spelled] = id;
  if (id >= std::ssize(spellings_)) spellings_.resize(id + 1);
  spellings_[id] = spelled;
}

Token Vocabulary::find(std::string_view spelled) const {
  const auto found = ids_.find(spelled);
  return found == ids_.end() ? no_token : found->second;
}

Trie Vocabulary::trie(std::string_view prefix) const {
  std::vector<Trie::Entry> entries;
  for (const auto& [spelled, id] : ids_) {
    if (spelled.starts_with(prefix)) entries.push_back({spelled.substr(prefix.size()), id});
  }
  return Trie(std::move(entries));
}

Token Vocabulary::id_of(std::string_view spelled) const {
  const Token id = find(spelled);
  if (id == no_token) fail<FileError>("the token ", shown(spelled), " is used, but is not in the vocab");
  return id;
}

Token Vocabulary::id_in(const Json& number) const {
  if (!number.is_number_integer() || number.get<std::uint64_t>() >= id_limit_)
    fail<FileError>("a token's id must be a whole number below ", id_limit_);
  return number.get<Token>();
}

ByteFallback::ByteFallback(const Json& model, const Vocabulary& vocabulary) {
  constexpr std::string_view digits = "0123456789ABCDEF";
  ids_.fill(no_token);
  if (!flag_at(model, "byte_fallback")) return;
  for (std::size_t byte = 0; byte < ids_.size(); ++byte)
    ids_[byte] = vocabulary.find(std::string{'<', '0', 'x', digits[byte / 16], digits[byte % 16], '>'});
}

bool ByteFallback::can_spell(std::string_view text) const {
  return std::ranges::all_of(text, [&](char byte) { return of(byte) != no_token; });
}

// Files spell each byte as a visible character: its own in Latin-1, or else the next free one from U+0100 on.
std::optional<std::string> bytes_of(std::string_view spelled) {
  static const std::vector<int> byte_of = [] {
    std::vector<int> table(256, -1);
    for (int byte = 0; byte < 256; ++byte) {
      const bool is_visible = (byte > 0x20 && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
      (is_visible ? table[byte] : table.emplace_back()) = byte;
    }
    return table;
  }();
  std::string bytes;
  for (std::size_t position = 0; position < spelled.size();) {
    const char32_t code = next_character(spelled, position);
    if (code >= byte_of.size() || byte_of[code] < 0) return std::nullopt;
    bytes += static_cast<char>(byte_of[code]);
  }
  return bytes;
}

}  // namespace frit::llm
