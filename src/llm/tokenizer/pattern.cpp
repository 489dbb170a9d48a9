#include "llm/tokenizer/pattern.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>

#include "core/control_characters.hpp"
#include "core/text.hpp"
#include "llm/tokenizer/utf8.hpp"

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

Pattern::Pattern(std::string_view expression, Keep keep, bool is_literal) : keep_(keep) {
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

std::vector<std::string_view> Pattern::split(const std::vector<std::string_view>& pieces) const {
  const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match(pcre2_match_data_create(1, nullptr),
                                                                             pcre2_match_data_free);
  const std::unique_ptr<pcre2_match_context, void (*)(pcre2_match_context*)> context(
      pcre2_match_context_create(nullptr), pcre2_match_context_free);
  if (!match || !context) throw std::bad_alloc();
  const PCRE2_SIZE* const edges = pcre2_get_ovector_pointer(match.get());
  std::vector<std::string_view> parts;
  for (const std::string_view piece : pieces) {
    // Backing out of a long run takes a step for each character, which the default limit would not allow.
    pcre2_set_match_limit(context.get(), std::min<std::size_t>((1 << 20) + 16 * piece.size(), UINT32_MAX));
    std::size_t done = 0;
    const auto cut = [&](std::size_t end, Keep kind) {
      if (end > done && (keep_ == Keep::All || keep_ == kind)) parts.push_back(piece.substr(done, end - done));
      done = end;
    };
    for (std::size_t from = 0; from < piece.size();) {
      const int found =
          pcre2_match(static_cast<const pcre2_code*>(code_.get()), reinterpret_cast<PCRE2_SPTR>(piece.data()),
                      piece.size(), from, PCRE2_NO_UTF_CHECK, match.get(), context.get());
      if (found == PCRE2_ERROR_NOMATCH) break;
      if (found < 0) fail<ValueError>("encode: the tokenizer's regular expression failed: ", message_of(found));
      cut(edges[0], Keep::Gaps);
      cut(edges[1], Keep::Matches);
      from = edges[1];
      if (edges[0] == from && from < piece.size()) next_character(piece, from);
    }
    cut(piece.size(), Keep::Gaps);
  }
  return parts;
}

}  // namespace frit::llm
