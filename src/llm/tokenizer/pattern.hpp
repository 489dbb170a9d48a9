#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace frit::llm {

// The class that `tokenizers` means by a word's characters.
inline constexpr std::string_view word_characters = R"(\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\p{Join_Control})";

struct Segment {
  std::string_view text;  // Only a match can be empty.
  bool is_match;
};

// A regular expression of a tokenizer.json. Those are written for Oniguruma, so the constructor raises `FileError`
// for one that PCRE2 would read otherwise.
class Pattern {
 public:
  explicit Pattern(std::string_view expression, bool is_literal = false);

  // Appends the matches in `text`, which is valid UTF-8, and the gaps between them, in order.
  void segment(std::string_view text, std::vector<Segment>& segments) const;

 private:
  std::shared_ptr<void> code_;
};

std::string replaced(std::string_view text, const Pattern& pattern, std::string_view replacement);

}  // namespace frit::llm
