#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace frit::llm {

// A regular expression of a tokenizer.json. Those are written for Oniguruma, so the constructor raises `FileError`
// for one that PCRE2 would read otherwise.
class Pattern {
 public:
  enum class Keep : unsigned char { All, Matches, Gaps };

  Pattern(std::string_view expression, Keep keep, bool is_literal = false);

  // Cuts each piece, which is valid UTF-8, at the edges of the matches.
  [[nodiscard]] std::vector<std::string_view> split(const std::vector<std::string_view>& pieces) const;

 private:
  std::shared_ptr<void> code_;
  Keep keep_;
};

}  // namespace frit::llm
