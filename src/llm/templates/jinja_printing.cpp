#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "llm/templates/jinja_values.hpp"
#include "llm/tokenizer/utf8.hpp"

namespace frit::llm::jinja {
namespace {

// As Python's `repr` has it: the fewest digits that read back the same.
std::string spelled(const Real& number) {
  if (number.digits) return *number.digits;
  if (!std::isfinite(number.value)) unsupported("a number that is not finite");
  const double size = std::abs(number.value);
  const bool is_fixed = size == 0 || (size >= 1e-4 && size < 1e16);
  std::array<char, 40> buffer{};
  const std::chars_format format = is_fixed ? std::chars_format::fixed : std::chars_format::scientific;
  const std::string digits(buffer.data(),
                           std::to_chars(buffer.data(), buffer.data() + buffer.size(), number.value, format).ptr);
  return is_fixed && digits.find('.') == std::string::npos ? digits + ".0" : digits;
}

std::string hex_escape(char letter, char32_t code, int width) {
  std::string escape{'\\', letter};
  for (int shift = 4 * (width - 1); shift >= 0; shift -= 4) escape += "0123456789abcdef"[(code >> shift) & 15];
  return escape;
}

// `escape` gives what replaces a character, or nothing.
template <class Escape>
void append_escaped(Text& out, const Text& whole, Escape escape) {
  std::size_t done = 0;
  for (std::size_t start = 0, end = 0; start < whole.size(); start = end) {
    const std::string replacement = escape(next_character(whole.bytes(), end));
    if (replacement.empty()) continue;
    out += whole.part(done, start - done);
    out.append(replacement, whole.has_foreign(start, 1));
    done = end;
  }
  out += whole.part(done);
  check_size(std::ssize(out));
}

bool is_printable(char32_t code) {
  const utf8proc_category_t category = utf8proc_category(static_cast<utf8proc_int32_t>(code));
  return code == ' ' || (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS);
}

void append_python_string(Text& out, const Text& whole) {
  const std::string& bytes = whole.bytes();
  const char quote = bytes.find('\'') != std::string::npos && bytes.find('"') == std::string::npos ? '"' : '\'';
  out.append({&quote, 1});
  append_escaped(out, whole, [&](char32_t code) -> std::string {
    if (code == '\\' || code == static_cast<char32_t>(quote)) return {'\\', static_cast<char>(code)};
    if (code == '\n' || code == '\r' || code == '\t') return code == '\n' ? "\\n" : code == '\r' ? "\\r" : "\\t";
    if (is_printable(code)) return {};
    return code < 0x100 ? hex_escape('x', code, 2) : code < 0x10000 ? hex_escape('u', code, 4) : hex_escape('U', code, 8);
  });
  out.append({&quote, 1});
}

void append_json_string(Text& out, const Text& whole, bool is_ascii) {
  constexpr std::u32string_view escaped = U"\"\\\n\r\t\b\f";
  constexpr std::string_view letters = "\"\\nrtbf";
  out.append("\"");
  append_escaped(out, whole, [&](char32_t code) -> std::string {
    if (const std::size_t index = escaped.find(code); index != std::u32string_view::npos) return {'\\', letters[index]};
    if (code >= ' ' && (!is_ascii || code < 0x7f)) return {};
    if (code < 0x10000) return hex_escape('u', code, 4);
    return hex_escape('u', 0xD800 + ((code - 0x10000) >> 10), 4) + hex_escape('u', 0xDC00 + (code & 0x3FF), 4);
  });
  out.append("\"");
}

void append_repr(Text& out, const Value& value) {
  if (value.is<Text>() && value.flavor() == Flavor::Plain) return append_python_string(out, *value.as<Text>());
  if (value.is<bool>()) return out.append(is_true(value) ? "True" : "False");
  if (value.is<std::int64_t>()) return out.append(std::to_string(integer_in(value)));
  if (value.is<Real>()) return out.append(spelled(*value.as<Real>()));
  if (value.is<None>() || value.is<Undefined>()) return out.append(value.is<None>() ? "None" : "Undefined");
  if (!value.is<Dict>() && !is_list_or_tuple(value)) unsupported("a function, a namespace or a generator as text");
  const bool is_tuple = value.flavor() == Flavor::Tuple;
  const List items = value.is<Dict>() ? items_of(value) : to_list(value);
  out.append(value.is<Dict>() ? "{" : is_tuple ? "(" : "[");
  for (const Value& item : items) {
    if (&item != items.data()) out.append(", ");
    if (value.is<Dict>()) {
      append_repr(out, item.as<List>()->front());
      out.append(": ");
    }
    append_repr(out, value.is<Dict>() ? item.as<List>()->back() : item);
  }
  out.append(value.is<Dict>() ? "}" : !is_tuple ? "]" : items.size() == 1 ? ",)" : ")");
}

void append_json(Text& out, const Value& value, const JsonStyle& style, int depth) {
  if (value.is<Text>()) return append_json_string(out, *value.as<Text>(), style.is_ascii);
  if (value.is<bool>()) return out.append(is_true(value) ? "true" : "false");
  if (value.is<None>()) return out.append("null");
  if (as_real(value)) return append_repr(out, value);
  if (!value.is<Dict>() && !is_list_or_tuple(value)) invalid("it gives 'tojson' a missing value, or one that is no JSON");
  List items = value.is<Dict>() ? items_of(value) : to_list(value);
  if (value.is<Dict>() && style.sorts_keys)
    std::ranges::sort(items, [](const Value& a, const Value& b) { return std::is_lt(compare(a, b)); });
  const auto break_line = [&](int level) {
    if (!style.indent || items.empty()) return;
    out.append("\n");
    for (int i = 0; i < level; ++i) {
      out.append(*style.indent);
      check_size(std::ssize(out));
    }
  };
  out.append(value.is<Dict>() ? "{" : "[");
  for (const Value& item : items) {
    if (&item != items.data()) out.append(style.item_separator);
    break_line(depth + 1);
    if (value.is<Dict>()) {
      append_json(out, item.as<List>()->front(), style, depth);
      out.append(style.key_separator);
    }
    append_json(out, value.is<Dict>() ? item.as<List>()->back() : item, style, depth + 1);
    check_size(std::ssize(out));
  }
  break_line(depth);
  out.append(value.is<Dict>() ? "}" : "]");
}

}  // namespace

Text repr(const Value& value) {
  Text out;
  append_repr(out, value);
  return out;
}

Text to_text(const Value& value) {
  if (value.is<Text>()) return *value.as<Text>();
  return value.is<Undefined>() ? Text() : repr(value);
}

Text escaped_html(const Value& value) {
  if (value.flavor() == Flavor::Markup) return text_in(value);
  constexpr std::u32string_view signs = U"&<>'\"";
  constexpr std::array entities{"&amp;", "&lt;", "&gt;", "&#39;", "&#34;"};
  Text out;
  append_escaped(out, to_text(value), [&](char32_t code) -> std::string {
    const std::size_t index = signs.find(code);
    return index == std::u32string_view::npos ? "" : entities[index];
  });
  return out;
}

Text to_json(const Value& value, const JsonStyle& style) {
  Text out;
  append_json(out, value, style, 0);
  return out;
}

Text to_json(const Value& value) { return to_json(value, {}); }

}  // namespace frit::llm::jinja
