#include "llm/tokenizer/word_pieces.hpp"

#include <algorithm>

#include "core/utf8.hpp"
#include "llm/json_fields.hpp"

namespace frit::llm {

WordPieces::WordPieces(const Json& model, const Vocabulary& vocabulary)
    : starts_(vocabulary.trie()),
      continuations_(vocabulary.trie(string_at(model, "continuing_subword_prefix"))),
      unknown_(vocabulary.id_of(string_at(model, "unk_token"))),
      longest_word_(count_at(model, "max_input_chars_per_word")) {}

void WordPieces::encode(std::span<const std::string_view> words, Tokens& ids) const {
  for (std::string_view rest : words) {
    const std::size_t before = ids.size();
    const bool is_short =
        std::ssize(rest) <= longest_word_ || std::ranges::count_if(rest, starts_character) <= longest_word_;
    for (const Trie* tokens = &starts_; is_short && !rest.empty(); tokens = &continuations_) {
      const Trie::Entry piece = tokens->longest_prefix(rest);
      if (piece.key.empty()) break;
      ids.push_back(piece.value);
      rest.remove_prefix(piece.key.size());
    }
    if (rest.empty()) continue;
    ids.resize(before);
    ids.push_back(unknown_);
  }
}

}  // namespace frit::llm
