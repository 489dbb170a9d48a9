#include "llm/tokenizer/byte_pairs.hpp"

#include <queue>

#include "llm/tokenizer/stages.hpp"

namespace frit::llm {
namespace {

struct Symbol {
  Token id;
  std::int32_t previous;
  std::int32_t next;
};

std::uint64_t key(Token left, Token right) {
  return std::uint64_t{static_cast<std::uint32_t>(left)} << 32 | static_cast<std::uint32_t>(right);
}

bool is_off(const Json& setting) {
  return setting.is_null() || setting == Json(false) || setting == 0 || setting == Json("");
}

}  // namespace

class BytePairs::Merger {
 public:
  explicit Merger(const BytePairs& pairs) : pairs_(pairs) {}

  void encode(std::string_view word, Tokens& ids) {
    spell(word);
    for (std::int32_t place = 0; place + 1 < std::ssize(symbols_); ++place) offer(place);
    while (!queue_.empty()) {
      const std::uint64_t entry = queue_.top();
      queue_.pop();
      const auto place = static_cast<std::int32_t>(entry & UINT32_MAX);
      // An entry is stale once either symbol has merged with another.
      const Merge* const merge = merge_at(place);
      if (merge != nullptr && key(merge->rank, place) == entry) join(place, merge->result);
    }
    for (const Symbol& symbol : symbols_) {
      if (symbol.id != no_token) ids.push_back(symbol.id);
    }
  }

 private:
  void spell(std::string_view word) {
    if (word.size() > INT32_MAX) fail<ValueError>("encode: a word is longer than ", INT32_MAX, " bytes");
    symbols_.clear();
    bool follows_unknown = false;
    for (std::size_t position = 0; position < word.size();) {
      const std::size_t start = position;
      const char32_t letter = pairs_.next_letter(word, position);
      const Token id = (position == word.size() ? pairs_.last_letters_ : pairs_.letters_).find(letter);
      const std::string_view bytes(word.data() + start, position - start);
      const bool is_unknown = id == no_token && !pairs_.bytes_.can_spell(bytes);
      if (id != no_token) {
        append(id);
      } else if (!is_unknown) {
        for (const char byte : bytes) append(pairs_.bytes_.of(byte));
      } else if (pairs_.unknown_ != no_token && !(follows_unknown && pairs_.fuses_unknown_)) {
        append(pairs_.unknown_);
      }
      follows_unknown = is_unknown;
    }
  }

  void append(Token id) {
    const auto place = static_cast<std::int32_t>(symbols_.size());
    symbols_.push_back({id, place - 1, place + 1});
  }

  [[nodiscard]] const Merge* merge_at(std::int32_t place) const {
    if (place < 0 || symbols_[place].id == no_token || symbols_[place].next == std::ssize(symbols_)) return nullptr;
    const auto found = pairs_.merges_.find(key(symbols_[place].id, symbols_[symbols_[place].next].id));
    return found == pairs_.merges_.end() ? nullptr : &found->second;
  }

  void offer(std::int32_t place) {
    if (const Merge* const merge = merge_at(place)) queue_.push(key(merge->rank, place));
  }

  void join(std::int32_t place, Token result) {
    Symbol& left = symbols_[place];
    Symbol& right = symbols_[left.next];
    left.id = result;
    left.next = right.next;
    right.id = no_token;
    if (left.next < std::ssize(symbols_)) symbols_[left.next].previous = place;
    offer(left.previous);
    offer(place);
  }

  const BytePairs& pairs_;
  std::vector<Symbol> symbols_;
  std::priority_queue<std::uint64_t, std::vector<std::uint64_t>, std::greater<>> queue_;  // By rank, then place.
};

BytePairs::BytePairs(const Json& model, const Vocabulary& vocabulary, bool is_byte_level)
    : is_byte_level_(is_byte_level), bytes_(model, vocabulary), fuses_unknown_(flag_at(model, "fuse_unk")) {
  for (const char* name : {"dropout", "continuing_subword_prefix"}) {
    if (!is_off(member(model, name))) refuse("setting", name);
  }
  read_letters(model, vocabulary);
  read_merges(model, vocabulary);
}

Token BytePairs::Alphabet::find(char32_t letter) const {
  if (letter < low_.size()) return low_[letter];
  const auto found = high_.find(letter);
  return found == high_.end() ? no_token : found->second;
}

char32_t BytePairs::next_letter(std::string_view word, std::size_t& position) const {
  return is_byte_level_ ? static_cast<unsigned char>(word[position++]) : next_character(word, position);
}

void BytePairs::read_letters(const Json& model, const Vocabulary& vocabulary) {
  const std::string suffix = is_off(member(model, "end_of_word_suffix")) ? "" : string_at(model, "end_of_word_suffix");
  const bool falls_back = flag_at(model, "byte_fallback");
  if (falls_back && (is_byte_level_ || !suffix.empty()))
    fail<FileError>("byte_fallback is not supported with ByteLevel or with an end_of_word_suffix");
  const auto text_of = [&](std::string_view spelled) {
    return is_byte_level_ ? bytes_of(spelled) : std::string(spelled);
  };
  const auto add_if_letter = [&](Alphabet& alphabet, const std::optional<std::string>& token, Token id) {
    if (!token || token->empty()) return;
    std::size_t end = 0;
    if (const char32_t letter = next_letter(*token, end); end == token->size()) alphabet.add(letter, id);
  };
  const bool ignores_merges = flag_at(model, "ignore_merges");
  for (const auto& [spelled, id] : vocabulary.ids()) {
    const std::optional<std::string> token = text_of(spelled);
    add_if_letter(letters_, token, id);
    if (!suffix.empty() && spelled.ends_with(suffix))
      add_if_letter(last_letters_, text_of(spelled.substr(0, spelled.size() - suffix.size())), id);
    if (token && ignores_merges) whole_words_.emplace(*token, id);
  }
  if (suffix.empty()) last_letters_ = letters_;
  if (member(model, "unk_token").is_null()) return;
  // A model that can spell every byte may name an unknown token that it lacks.
  bool is_complete = is_byte_level_ || falls_back;
  for (char32_t byte = 0; byte < 256; ++byte)
    is_complete = is_complete && (falls_back ? bytes_.of(static_cast<char>(byte)) != no_token
                                             : letters_.find(byte) != no_token && last_letters_.find(byte) != no_token);
  if (!is_complete) unknown_ = vocabulary.id_of(string_at(model, "unk_token"));
}

void BytePairs::read_merges(const Json& model, const Vocabulary& vocabulary) {
  const Json& merges = list_at(model, "merges");
  // Those that come from SentencePiece's scores may tie.
  const Json& ranks = member(model, "merge_ranks");
  const auto rank_at = [&](std::int32_t place) {
    return ranks.is_array() && place < std::ssize(ranks) && ranks[place].is_number_integer()
               ? ranks[place].get<std::int32_t>()
               : place;
  };
  merges_.reserve(merges.size());
  std::int32_t place = 0;
  for (const Json& merge : merges) {
    std::string_view left;
    std::string_view right;
    if (merge.is_array() && merge.size() == 2) {
      left = string_in(merge[0], "half of a merge");
      right = string_in(merge[1], "half of a merge");
    } else {
      const std::string_view both = string_in(merge, "a merge that is not a pair");
      if (both.starts_with("#version")) continue;
      if (std::ranges::count(both, ' ') != 1) fail<FileError>("the merge ", shown(both), " is not two tokens");
      left = both.substr(0, both.find(' '));
      right = both.substr(left.size() + 1);
    }
    merges_[key(vocabulary.id_of(left), vocabulary.id_of(right))] = {rank_at(place++),
                                                                     vocabulary.id_of(text(left, right))};
  }
}

void BytePairs::encode(std::span<const std::string_view> words, Tokens& ids) const {
  Merger merger(*this);
  for (const std::string_view word : words) {
    const auto whole = whole_words_.empty() ? whole_words_.end() : whole_words_.find(std::string(word));
    if (whole != whole_words_.end()) {
      ids.push_back(whole->second);
    } else {
      merger.encode(word, ids);
    }
  }
}

}  // namespace frit::llm
