#include "llm/tokenizer/added_tokens.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "llm/tokenizer/pattern.hpp"
#include "llm/tokenizer/utf8.hpp"

namespace frit::llm {
namespace {

bool belongs_to_a_word(std::string_view character) {
  static const Pattern pattern(text("[", word_characters, "]"));
  std::vector<Segment> segments;
  pattern.segment(character, segments);
  return !segments.empty() && segments[0].is_match;
}

bool stands_alone(std::string_view text, std::size_t start, std::size_t end) {
  return !belongs_to_a_word(last_character_of(text.substr(0, start))) &&
         !belongs_to_a_word(first_character_of(text.substr(end)));
}

}  // namespace

AddedTokens::AddedTokens(std::vector<AddedToken> tokens) : tokens_(std::move(tokens)) {
  std::vector<Trie::Entry> entries;
  entries.reserve(tokens_.size());
  for (const AddedToken& token : tokens_) entries.push_back({token.content, static_cast<std::int32_t>(entries.size())});
  trie_ = Trie(std::move(entries));
}

void AddedTokens::split(std::string_view text, Tokens& ids,
                        const std::function<bool(const AddedToken&, std::size_t)>& accepts,
                        const std::function<void(std::string_view)>& on_text) const {
  std::size_t done = 0;
  for (std::size_t start = text.find_first_of(trie_.first_bytes()); start < text.size();) {
    const Trie::Entry found = trie_.longest_prefix(text.substr(start));
    const std::size_t end = start + std::max<std::size_t>(found.key.size(), 1);
    const AddedToken& token = tokens_[found.value];
    if (!found.key.empty() && accepts(token, start) && (!token.is_single_word || stands_alone(text, start, end))) {
      std::string_view before = text.substr(done, start - std::min(start, done));
      if (token.strips_left) before = before.substr(0, skip_spaces_back(before, before.size(), Spaces::Unicode));
      if (!before.empty()) on_text(before);
      ids.push_back(token.id);
      done = token.strips_right ? skip_spaces(text, std::max(end, done), Spaces::Unicode) : end;
    }
    start = text.find_first_of(trie_.first_bytes(), end);
  }
  if (done < text.size()) on_text(text.substr(done));
}

}  // namespace frit::llm
