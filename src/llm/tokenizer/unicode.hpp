#pragma once

#include <string>
#include <string_view>

// Unicode as the `tokenizers` library knows it. Its tables are years older than utf8proc's, and models are trained on
// text in which the newer characters were left as they stood. All of these take valid UTF-8.
namespace frit::llm {

// A control, format or private-use character.
bool is_invisible(char32_t code);
// All of ASCII's symbols count too.
bool is_punctuation(char32_t code);
bool is_mark(char32_t code);
bool is_nonspacing_mark(char32_t code);

struct NormalForm {
  bool composes;
  bool is_compatible;  // NFKC or NFKD.
};
std::string normalized(std::string_view text, NormalForm form);

std::string lowercase(std::string_view text);

// The grapheme cluster that `text` starts with.
std::string_view first_grapheme_of(std::string_view text);

}  // namespace frit::llm
