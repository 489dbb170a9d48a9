#include "llm/tokenizer/byte_pairs.hpp"

#include <queue>

namespace frit::llm {
namespace {

struct Symbol {
  Token id;
  std::int32_t previous;
  std::int32_t next;
};

class Merger {
 public:
  explicit Merger(const BytePairs& pairs) : pairs_(pairs) {}

  void encode(std::string_view word, Tokens& ids) {
    symbols_.clear();
    for (const unsigned char byte : word) {
      const auto place = static_cast<std::int32_t>(symbols_.size());
      if (pairs_.of_byte[byte] != BytePairs::none) symbols_.push_back({pairs_.of_byte[byte], place - 1, place + 1});
    }
    for (std::int32_t place = 0; place + 1 < std::ssize(symbols_); ++place) offer(place);
    while (!queue_.empty()) {
      const std::uint64_t entry = queue_.top();
      queue_.pop();
      const auto place = static_cast<std::int32_t>(entry & UINT32_MAX);
      // An entry is stale once either symbol has merged with another.
      const BytePairs::Merge* const merge = merge_at(place);
      if (merge != nullptr && BytePairs::key(merge->rank, place) == entry) join(place, merge->result);
    }
    for (const Symbol& symbol : symbols_) {
      if (symbol.id != BytePairs::none) ids.push_back(symbol.id);
    }
  }

 private:
  [[nodiscard]] const BytePairs::Merge* merge_at(std::int32_t place) const {
    if (place < 0 || symbols_[place].id == BytePairs::none || symbols_[place].next == std::ssize(symbols_))
      return nullptr;
    const auto found = pairs_.merges.find(BytePairs::key(symbols_[place].id, symbols_[symbols_[place].next].id));
    return found == pairs_.merges.end() ? nullptr : &found->second;
  }

  void offer(std::int32_t place) {
    if (const BytePairs::Merge* const merge = merge_at(place)) queue_.push(BytePairs::key(merge->rank, place));
  }

  void join(std::int32_t place, Token result) {
    Symbol& left = symbols_[place];
    Symbol& right = symbols_[left.next];
    left.id = result;
    left.next = right.next;
    right.id = BytePairs::none;
    if (left.next < std::ssize(symbols_)) symbols_[left.next].previous = place;
    offer(left.previous);
    offer(place);
  }

  const BytePairs& pairs_;
  std::vector<Symbol> symbols_;
  std::priority_queue<std::uint64_t, std::vector<std::uint64_t>, std::greater<>> queue_;  // By rank, then place.
};

}  // namespace

void BytePairs::encode(const std::vector<std::string_view>& words, Tokens& ids) const {
  Merger merger(*this);
  for (const std::string_view word : words) {
    const auto whole = whole_words.empty() ? whole_words.end() : whole_words.find(std::string(word));
    if (whole != whole_words.end()) {
      ids.push_back(whole->second);
    } else {
      merger.encode(word, ids);
    }
  }
}

}  // namespace frit::llm
