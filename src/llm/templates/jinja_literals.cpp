#include "llm/templates/jinja_literals.hpp"

#include <charconv>

#include "llm/tokenizer/utf8.hpp"

namespace frit::llm::jinja {
namespace {

bool has_digit_at(std::string_view source, std::size_t position) {
  return position < source.size() && source[position] >= '0' && source[position] <= '9';
}

// What follows a backslash. As in Python, one that starts no escape stays.
bool take_escape(std::string_view& source, std::string& out) {
  constexpr std::string_view letters = "nrtabfv\\'\"";
  constexpr std::string_view meanings = "\n\r\t\a\b\f\v\\'\"";
  const char letter = source[0];
  const bool is_octal = letter >= '0' && letter <= '7';
  if (!is_octal) source.remove_prefix(1);
  const std::size_t width = is_octal ? 3 : letter == 'x' ? 2 : letter == 'u' ? 4 : letter == 'U' ? 8 : 0;
  if (width > 0) {
    const std::string_view digits = source.substr(0, width);
    std::uint32_t code = 0;
    const std::size_t used =
        std::from_chars(digits.data(), digits.data() + digits.size(), code, is_octal ? 8 : 16).ptr - digits.data();
    if ((!is_octal && used < width) || code > 0x10FFFF || (code >= 0xD800 && code < 0xE000)) return false;
    source.remove_prefix(used);
    append_character(out, code);
  } else if (const std::size_t index = letters.find(letter); index != std::string_view::npos) {
    out += meanings[index];
  } else if (letter != '\n') {
    out += {'\\', letter};
  }
  return letter != 'N' && static_cast<unsigned char>(letter) < 0x80;
}

}  // namespace

std::optional<Value> take_number(std::string_view& source) {
  if (!has_digit_at(source, 0)) return std::nullopt;
  const char* const last = source.data() + source.size();
  std::int64_t integer = 0;
  const auto [end, error] = std::from_chars(source.data(), source.data() + source.size(), integer);
  const std::size_t length = end - source.data();
  const bool has_fraction = end != last && *end == '.' && has_digit_at(source, length + 1);
  if (!has_fraction && (end == last || (*end != 'e' && *end != 'E'))) {
    source.remove_prefix(length);
    return error == std::errc() ? std::optional(Value(integer)) : std::nullopt;
  }
  double real = 0;
  const auto [real_end, real_error] = std::from_chars(source.data(), source.data() + source.size(), real);
  source.remove_prefix(real_end - source.data());
  return real_error == std::errc() ? std::optional<Value>(Real{real}) : std::nullopt;
}

std::optional<std::string> take_string(std::string_view& source) {
  const char quote = source[0];
  source.remove_prefix(1);
  std::string contents;
  while (!source.empty()) {
    const char letter = source[0];
    source.remove_prefix(1);
    if (letter == quote) return contents;
    if (letter != '\\') {
      contents += letter;
    } else if (source.empty() || !take_escape(source, contents)) {
      break;
    }
  }
  return std::nullopt;
}

}  // namespace frit::llm::jinja
