#include "llm/tokenizer/unigram.hpp"

#include <algorithm>

#include "llm/json_fields.hpp"

namespace frit::llm {
namespace {

constexpr double unknown_penalty = 10;  // Below the rarest token's score.

// The best cut of a word up to some byte, by its last token.
struct Path {
  double score = 0;
  Token id = no_token;
  std::uint32_t length = 0;
};

}  // namespace

Unigram::Unigram(const Json& model, const Vocabulary& vocabulary)
    : tokens_(vocabulary.trie()), bytes_(model, vocabulary) {
  for (const Json& scored : list_at(model, "vocab")) scores_.push_back(scored[1].get<double>());
  if (scores_.empty()) fail<FileError>("the vocab is empty");
  unknown_score_ = std::ranges::min(scores_) - unknown_penalty;
  if (!member(model, "unk_id").is_null()) unknown_ = count_at(model, "unk_id");
  if (unknown_ >= std::ssize(scores_)) fail<FileError>("unk_id is not in the vocab");
}

void Unigram::encode(std::span<const std::string_view> words, Tokens& ids,
                     const std::function<bool(Token)>& is_barred) const {
  std::vector<Path> best;
  std::vector<Path> chosen;
  for (const std::string_view word : words) {
    best.assign(word.size() + 1, {});
    for (std::size_t start = 0; start < word.size();) {
      const auto offer = [&](std::size_t length, Token id, double score) {
        const Path path{best[start].score + score, id, static_cast<std::uint32_t>(length)};
        if (Path& held = best[start + length]; held.length == 0 || path.score > held.score) held = path;
      };
      const std::size_t character = first_character_of(word.substr(start)).size();
      bool is_known = false;
      tokens_.for_each_prefix(word.substr(start), [&](std::size_t length, Token id) {
        if (is_barred && is_barred(id)) return;
        offer(length, id, scores_[id]);
        is_known = is_known || length == character;
      });
      if (!is_known) offer(character, unknown_, unknown_score_);
      start += character;
    }
    chosen.clear();
    for (std::size_t end = word.size(); end > 0; end -= best[end].length) {
      const bool extends_unknown = best[end].id == unknown_ && !chosen.empty() && chosen.back().id == unknown_;
      if (extends_unknown) {
        chosen.back().length += best[end].length;
      } else {
        chosen.push_back(best[end]);
      }
    }
    for (std::size_t start = 0; !chosen.empty(); start += chosen.back().length, chosen.pop_back()) {
      if (chosen.back().id == unknown_) {
        encode_unknown(word.substr(start, chosen.back().length), ids);
      } else {
        ids.push_back(chosen.back().id);
      }
    }
  }
}

void Unigram::encode_unknown(std::string_view text, Tokens& ids) const {
  const Trie::Entry spelled = tokens_.longest_prefix(text);
  const bool spells_unknown = spelled.key == text && spelled.value == unknown_;
  if (!spells_unknown && bytes_.can_spell(text)) {
    for (const char byte : text) ids.push_back(bytes_.of(byte));
    return;
  }
  if (unknown_ == no_token)
    fail<ValueError>("encode: the tokenizer has no token for ", shown(text), ", and no unknown token");
  ids.push_back(unknown_);
}

}  // namespace frit::llm
