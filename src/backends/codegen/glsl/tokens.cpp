#include "backends/codegen/glsl/tokens.hpp"

#include <algorithm>
#include <array>

namespace frit::codegen::glsl {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || (c & 0x80) != 0; }

// Block comments nest.
std::size_t comment_length(std::string_view rest) {
  if (rest.starts_with("//")) return std::min(rest.find('\n'), rest.size());
  std::size_t at = 0;
  for (int depth = 0; at < rest.size() && (depth > 0 || (at == 0 && rest.starts_with("/*")));) {
    const std::string_view pair = rest.substr(at, 2);
    const int change = static_cast<int>(pair == "/*") - static_cast<int>(pair == "*/");
    depth += change;
    at += change == 0 ? 1 : 2;
  }
  return at;
}

std::size_t number_length(std::string_view rest) {
  const std::string_view exponents = rest.starts_with("0x") || rest.starts_with("0X") ? "pP" : "eE";
  std::size_t at = 1;
  for (; at < rest.size(); ++at) {
    const bool is_sign = (rest[at] == '+' || rest[at] == '-') && exponents.find(rest[at - 1]) != std::string_view::npos;
    if (!is_digit(rest[at]) && !is_letter(rest[at]) && rest[at] != '.' && !is_sign) break;
  }
  return at;
}

std::size_t symbol_length(std::string_view rest) {
  constexpr std::array<std::string_view, 21> long_symbols{
      "<<=", ">>=", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "->",
      "++",  "--",  "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^="};
  const auto* const found = std::ranges::find_if(long_symbols, [&](auto symbol) { return rest.starts_with(symbol); });
  return found == long_symbols.end() ? 1 : found->size();
}

}  // namespace

std::vector<Token> tokenize(std::string_view source) {
  std::vector<Token> tokens;
  std::string_view line = source.substr(0, source.find('\n'));
  for (std::string_view rest = source; !rest.empty();) {
    const char first = rest[0];
    std::size_t length = first == '/' ? comment_length(rest) : 0;
    if (static_cast<unsigned char>(first) <= ' ') {
      length = 1;
      if (first == '\n') line = rest.substr(1, rest.find('\n', 1) - 1);
    } else if (length == 0) {
      Token::Kind kind = Token::Kind::Symbol;
      if (is_digit(first) || (first == '.' && rest.size() > 1 && is_digit(rest[1]))) {
        kind = Token::Kind::Number;
        length = number_length(rest);
      } else if (is_letter(first)) {
        kind = Token::Kind::Name;
        length = std::ranges::find_if_not(rest, [](char c) { return is_letter(c) || is_digit(c); }) - rest.begin();
      } else {
        length = symbol_length(rest);
      }
      tokens.push_back({kind, rest.substr(0, length), line});
    }
    rest.remove_prefix(length);
  }
  tokens.push_back({Token::Kind::End, {}, "the end of the source"});
  return tokens;
}

std::string_view Cursor::take() {
  if (at_->kind == Token::Kind::End) refuse("a bracket or a statement is not closed");
  const std::string_view taken = peek();
  ++at_;
  split_ = 0;
  return taken;
}

bool Cursor::accept(std::string_view text) { return peek() == text && !take().empty(); }

void Cursor::expect(std::string_view text) {
  if (!accept(text)) refuse("expected '", text, "' before '", peek(), "'");
}

std::string_view Cursor::name() {
  if (at_->kind != Token::Kind::Name) refuse("expected a name before '", peek(), "'");
  return take();
}

void Cursor::close_angle() {
  if (peek().size() > 1 && peek()[0] == '>') {
    ++split_;
  } else {
    expect(">");
  }
}

void Cursor::skip_brackets() {
  const std::string_view opening = take();
  const std::string_view closing = opening == "(" ? ")" : "}";
  for (int depth = 1; depth > 0;) {
    const std::string_view next = take();
    depth += static_cast<int>(next == opening) - static_cast<int>(next == closing);
  }
}

}  // namespace frit::codegen::glsl
