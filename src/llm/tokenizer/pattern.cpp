#include "llm/tokenizer/pattern.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>

#include "core/control_characters.hpp"
#include "core/text.hpp"

namespace frit::llm {
namespace {

std::string message_of(int error) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(error, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

bool is_one_of(char letter, std::string_view letters) { return letters.find(letter) != std::string_view::npos; }

// PCRE2's \s also takes U+180E, which has not been white space since Unicode 6.3.
std::string for_pcre2(std::string_view expression) {
  std::string translated;
  bool is_in_class = false;
  for (std::string_view rest = expression; !rest.empty();) {
    const auto refuse = [&](std::size_t length) {
      fail<FileError>("'", without_controls(rest.substr(0, length)), "' in a regular expression is not supported");
    };
    std::size_t length = 1;
    if (rest[0] == '\\' && rest.size() > 1) {
      length = is_one_of(rest[1], "pP") ? std::min(rest.find('}'), rest.size() - 1) + 1 : 2;
      if (std::isalnum(static_cast<unsigned char>(rest[1])) != 0 && !is_one_of(rest[1], "pPsSdDrntf")) refuse(2);
    } else if (is_in_class) {
      if (rest[0] == '[' || rest.starts_with("&&")) refuse(2);
      is_in_class = rest[0] != ']';
    } else {
      if (rest.starts_with("}+") || rest.starts_with("(*")) refuse(2);
      if (rest.starts_with("(?") && !rest.starts_with("(?i:") && rest.find_first_of(":=!<>", 2) != 2) refuse(3);
      is_in_class = rest[0] == '[';
    }
    const std::string_view item = rest.substr(0, length);
    translated += item == "\\s" ? "\\p{White_Space}" : item == "\\S" ? "\\P{White_Space}" : item;
    rest.remove_prefix(length);
  }
  return translated;
}

}  // namespace

Pattern::Pattern(std::string_view expression, bool is_literal) {
  const std::string source = is_literal ? std::string(expression) : for_pcre2(expression);
  int error = 0;
  PCRE2_SIZE offset = 0;
  pcre2_code* const code =
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(),
                    PCRE2_UTF | (is_literal ? PCRE2_LITERAL : PCRE2_UCP | PCRE2_MULTILINE), &error, &offset, nullptr);
  if (code == nullptr) fail<FileError>("a regular expression is malformed: ", message_of(error));
  code_.reset(code, pcre2_code_free);
  pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);  // Where that fails, matching interprets.
}

void Pattern::segment(std::string_view text, std::vector<Segment>& segments) const {
  thread_local const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  thread_local const std::unique_ptr<pcre2_match_context, void (*)(pcre2_match_context*)> context(
      pcre2_match_context_create(nullptr), pcre2_match_context_free);
  if (!match || !context) throw std::bad_alloc();
  // Backing out of a long run takes a step for each character, which the default limit would not allow.
  pcre2_set_match_limit(context.get(), std::min<std::size_t>((1 << 20) + 16 * text.size(), UINT32_MAX));
  const PCRE2_SIZE* const edges = pcre2_get_ovector_pointer(match.get());
  std::size_t done = 0;
  for (std::uint32_t options = PCRE2_NO_UTF_CHECK; done < text.size(); options |= PCRE2_NOTEMPTY_ATSTART) {
    const int found =
        pcre2_match(static_cast<const pcre2_code*>(code_.get()), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(),
                    done, options, match.get(), context.get());
    if (found == PCRE2_ERROR_NOMATCH) return segments.push_back({text.substr(done), false});
    if (found < 0) fail<ValueError>("encode: the tokenizer's regular expression failed: ", message_of(found));
    if (edges[0] > done) segments.push_back({text.substr(done, edges[0] - done), false});
    segments.push_back({text.substr(edges[0], edges[1] - edges[0]), true});
    done = edges[1];
  }
}

std::string replaced(std::string_view text, const Pattern& pattern, std::string_view replacement) {
  std::vector<Segment> segments;
  pattern.segment(text, segments);
  std::string result;
  for (const Segment& segment : segments) result += segment.is_match ? replacement : segment.text;
  return result;
}

}  // namespace frit::llm
