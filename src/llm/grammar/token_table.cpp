#include "llm/grammar/token_table.hpp"

#include <algorithm>

#include "llm/tokenizer/tokenizer_file.hpp"
#include "llm/tokenizer/utf8.hpp"

namespace frit::llm::grammar {
namespace {

constexpr const char* metaspace = "\xe2\x96\x81";
// Longer tokens are never allowed.
constexpr std::size_t longest_token = 1024;

// The number of characters, or 0 unless the text is plain.
std::size_t plain_length(const std::string& text) {
  std::size_t length = 0;
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    if (byte < ' ' || byte == '"' || byte == '\\') return 0;
    if ((byte & 0xc0U) != 0x80) ++length;
  }
  std::string rest = text;
  return take_characters(rest) == text ? length : 0;
}

TokenTrie trie_of(std::vector<std::pair<std::string_view, Token>> tokens) {
  std::ranges::sort(tokens);
  TokenTrie trie;
  std::vector<std::size_t> path;
  const auto close_to = [&](std::size_t depth) {
    for (; path.size() > depth; path.pop_back()) trie[path.back()].sibling = static_cast<std::uint32_t>(trie.size());
  };
  std::string_view previous;
  for (const auto& [text, token] : tokens) {
    // A second token of the same text gets a second node.
    const auto shared = static_cast<std::size_t>(std::ranges::mismatch(text, previous).in1 - text.begin());
    close_to(std::min(shared, text.size() - 1));
    for (std::size_t depth = path.size(); depth < text.size(); ++depth) {
      path.push_back(trie.size());
      trie.push_back({-1, 0, static_cast<std::uint16_t>(depth), static_cast<unsigned char>(text[depth])});
    }
    trie.back().token = token;
    previous = text;
  }
  close_to(0);
  return trie;
}

}  // namespace

TokenTable::TokenTable(const TokenizerFile& file)
    : texts(file.spellings.size()),
      drops_first_space(file.decoder.stripped_spaces() > 0 || file.decoder.bytes_of_token(metaspace, true).empty()),
      plain_by_length{Mask((texts.size() + 31) / 32)} {
  for (Token token = 0; token < std::ssize(texts); ++token) {
    const auto& [spelling, is_special] = file.spellings[token];
    if (spelling && is_special) special.emplace(*spelling, token);
    if (spelling && !is_special) texts[token] = file.decoder.bytes_of_token(*spelling, false);
    if (texts[token].size() == 1) alphabet.set(static_cast<unsigned char>(texts[token][0]));
  }
  std::vector<std::pair<std::string_view, Token>> plain_list;
  std::vector<std::pair<std::string_view, Token>> other_list;
  for (Token token = 0; token < std::ssize(texts); ++token) {
    std::string& text = texts[token];
    const auto is_known = [&](char byte) { return alphabet[static_cast<unsigned char>(byte)]; };
    if (text.size() > longest_token || !std::ranges::all_of(text, is_known)) text.clear();
    if (text.empty()) continue;
    longest = std::max(longest, static_cast<std::uint32_t>(text.size()));
    const std::size_t length = plain_length(text);
    (length > 0 ? plain_list : other_list).emplace_back(text, token);
    if (length >= plain_by_length.size()) plain_by_length.resize(length + 1, Mask(plain_by_length[0]));
    if (length > 0) allow(plain_by_length[length].data(), token);
  }
  for (std::size_t length = 1; length < plain_by_length.size(); ++length) {
    Mask& mask = plain_by_length[length];
    std::ranges::transform(mask, plain_by_length[length - 1], mask.begin(), std::bit_or());
  }
  plain = trie_of(std::move(plain_list));
  others = trie_of(std::move(other_list));
}

const Mask& TokenTable::plain_tokens(std::uint32_t characters) const {
  return plain_by_length[std::min<std::size_t>(characters, plain_by_length.size() - 1)];
}

}  // namespace frit::llm::grammar
