#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "core/text.hpp"
#include "core/utf8.hpp"
#include "llm/templates/jinja_values.hpp"
#include "llm/tokenizer/utf8.hpp"

namespace frit::llm::jinja {
namespace {

constexpr std::size_t nowhere = std::string::npos;

void add_part(List& parts, Text part) {
  parts.emplace_back(std::move(part));
  check_count(std::ssize(parts));
}

// `most` splits at most, unless it is negative.
List split(const Text& whole, const std::string& separator, std::int64_t most) {
  if (separator.empty()) unsupported("an empty separator");
  List parts;
  std::size_t start = 0;
  for (std::size_t end = 0; std::ssize(parts) != most && (end = find_text(whole.bytes(), separator, start)) != nowhere;
       start = end + separator.size())
    add_part(parts, whole.part(start, end - start));
  add_part(parts, whole.part(start));
  return parts;
}

List split_from_right(const Text& whole, const std::string& separator, std::int64_t most) {
  const std::string backward(whole.bytes().rbegin(), whole.bytes().rend());
  List parts = split(Text(backward), {separator.rbegin(), separator.rend()}, most);
  std::ranges::reverse(parts);
  std::size_t start = 0;
  for (Value& part : parts) {
    part = whole.part(start, text_in(part).size());
    start += text_in(part).size() + separator.size();
  }
  return parts;
}

List split_at_spaces(const Text& whole, std::int64_t most) {
  const std::string& bytes = whole.bytes();
  List parts;
  for (std::size_t start = 0, end = 0; (start = skip_spaces(bytes, end, Spaces::Python)) < bytes.size();) {
    end = std::ssize(parts) == most ? bytes.size() : start;
    for (std::size_t next = end; end < bytes.size() && !is_space(next_character(bytes, next), Spaces::Python);) end = next;
    add_part(parts, whole.part(start, end - start));
  }
  return parts;
}

List split_lines(const Text& whole) {
  constexpr std::u32string_view line_ends = U"\n\r\v\f\x1c\x1d\x1e\x85\u2028\u2029";
  List lines;
  std::size_t start = 0;
  for (std::size_t end = 0, next = 0; end < whole.size(); end = next) {
    const char32_t code = next_character(whole.bytes(), next);
    if (line_ends.find(code) == nowhere) continue;
    if (code == '\r' && whole.bytes()[next] == '\n') ++next;
    add_part(lines, whole.part(start, end - start));
    start = next;
  }
  if (start < whole.size()) add_part(lines, whole.part(start));
  return lines;
}

Text stripped(const Text& whole, const Value& letters, bool left, bool right) {
  std::string_view rest = whole.bytes();
  const auto strips = [&](std::string_view character) {
    std::size_t position = 0;
    if (character.empty()) return false;
    return letters.is<None>() ? is_space(next_character(character, position), Spaces::Python)
                              : text_in(letters).bytes().find(character) != nowhere;
  };
  if (letters.weight() > 1024) unsupported("stripping so many different characters");
  while (left && strips(first_character_of(rest))) rest.remove_prefix(first_character_of(rest).size());
  while (right && strips(last_character_of(rest))) rest.remove_suffix(last_character_of(rest).size());
  return whole.part(rest.data() - whole.bytes().data(), rest.size());
}

// Python has rules of its own for the final sigma, and for characters whose other case is several.
bool has_special_casing(utf8proc_int32_t code, bool to_lower) {
  if (code < 0x80) return false;
  if (to_lower) return code == 0x130 || code == 0x3A3;
  std::array<utf8proc_int32_t, 4> folded{};
  return utf8proc_decompose_char(code, folded.data(), folded.size(), UTF8PROC_CASEFOLD, nullptr) > 1;
}

// `method` is "upper", "lower", "capitalize" or "title".
Text recased(const Text& whole, std::string_view method) {
  Text out;
  bool starts_word = true;
  for (std::size_t start = 0, end = 0; start < whole.size(); start = end) {
    const auto code = static_cast<utf8proc_int32_t>(next_character(whole.bytes(), end));
    const bool to_lower = method == "lower" || (method != "upper" && !starts_word);
    std::string character;
    if (code == 0xDF && !to_lower) {
      character = method == "upper" ? "SS" : "Ss";
    } else if (has_special_casing(code, to_lower)) {
      unsupported("changing the case of a character with special rules");
    } else {
      append_character(character, to_lower            ? utf8proc_tolower(code)
                                  : method == "upper" ? utf8proc_toupper(code)
                                                      : utf8proc_totitle(code));
    }
    out.append(character, whole.has_foreign(start, 1));
    const utf8proc_category_t category = utf8proc_category(code);
    starts_word = method == "title" && (category < UTF8PROC_CATEGORY_LU || category > UTF8PROC_CATEGORY_LT);
  }
  return out;
}

// Only "{}", "{0}" and "{name}".
Text brace_formatted(const Text& format, const Arguments& arguments) {
  const std::string& bytes = format.bytes();
  Text out;
  std::size_t done = 0;
  std::size_t next = 0;
  for (std::size_t brace = 0; (brace = bytes.find_first_of("{}", done)) != nowhere;) {
    const bool is_doubled = bytes[brace + 1] == bytes[brace];
    out += format.part(done, brace - done + (is_doubled ? 1 : 0));
    const std::size_t end = is_doubled ? brace + 1 : bytes.find('}', brace);
    if (end == nowhere || end == brace) invalid("a format has a lone brace");
    done = end + 1;
    if (is_doubled) continue;
    const std::string_view name = std::string_view(bytes).substr(brace + 1, end - brace - 1);
    std::size_t index = name.empty() ? next++ : nowhere;
    const bool is_number = std::from_chars(name.data(), name.data() + name.size(), index).ptr == bytes.data() + end;
    const Value* const value =
        is_number && index < arguments.positional.size() ? &arguments.positional[index] : find(arguments.named, name);
    if (value == nullptr) unsupported("such a field in a format");
    check_size(std::ssize(out += to_text(*value)));
  }
  return out += format.part(done);
}

bool has_affix(std::string_view whole, const Value& affixes, bool at_start) {
  return std::ranges::any_of(affixes.flavor() == Flavor::Tuple ? to_list(affixes) : List{affixes}, [&](const Value& affix) {
    return at_start ? whole.starts_with(text_in(affix).bytes()) : whole.ends_with(text_in(affix).bytes());
  });
}

// The methods that take one string.
std::optional<Value> search(std::string_view name, const Text& whole, const Text& part) {
  const std::string& bytes = whole.bytes();
  if (name == "count") return integer(std::ssize(split(whole, part.bytes(), -1)) - 1);
  if (name == "removeprefix") return whole.part(bytes.starts_with(part.bytes()) ? part.size() : 0);
  if (name == "removesuffix") return whole.part(0, whole.size() - (bytes.ends_with(part.bytes()) ? part.size() : 0));
  const bool is_from_right = name.starts_with('r');
  name.remove_prefix(is_from_right ? 1 : 0);
  if (name != "find" && name != "index" && name != "partition") return std::nullopt;
  const List sides = (is_from_right ? split_from_right : split)(whole, part.bytes(), 1);
  const bool is_found = sides.size() == 2;
  if (name == "index" && !is_found) invalid("it looks for a string that is not there");
  if (name != "partition") return integer(is_found ? length_of(sides[0]) : -1);
  if (is_found) return Value(List{sides[0], whole.part(text_in(sides[0]).size(), part.size()), sides[1]}, Flavor::Tuple);
  return Value(is_from_right ? List{Text(), Text(), whole} : List{whole, Text(), Text()}, Flavor::Tuple);
}

}  // namespace

Text joined(const List& items, const Text& separator) {
  Text whole;
  for (const Value& item : items) {
    if (&item != items.data()) whole += separator;
    item.is<Text>() ? whole += *item.as<Text>() : whole += to_text(item);
    check_size(std::ssize(whole));
  }
  return whole;
}

std::size_t find_text(std::string_view whole, std::string_view part, std::size_t start) {
  // The search may compare the part at every position.
  if (part.size() <= whole.size() && (whole.size() - part.size()) * part.size() > std::size_t{1} << 33)
    unsupported("a search for so long a string");
  return whole.find(part, start);
}

// Only "%s", "%d" and "%%".
Text percent_formatted(const Text& format, const List& values) {
  Text out;
  std::size_t done = 0;
  std::size_t used = 0;
  for (std::size_t sign = 0; (sign = format.bytes().find('%', done)) != nowhere; done = sign + 2) {
    const char letter = format.bytes()[sign + 1];
    out += format.part(done, sign - done + (letter == '%' ? 1 : 0));
    if (letter == '%') continue;
    if ((letter != 's' && letter != 'd') || used == values.size()) unsupported("such a field in a format");
    out += to_text(letter == 'd' ? integer(integer_in(values[used])) : values[used]);
    ++used;
  }
  if (used < values.size()) invalid("a format has too many values");
  return out += format.part(done);
}

Value call_string_method(std::string_view name, const Value& object, const Arguments& arguments) {
  const Text& whole = text_in(object);
  if (name == "strip" || name == "lstrip" || name == "rstrip")
    return {stripped(whole, arguments.bind(name, {{"chars", None()}})[0], name != "rstrip", name != "lstrip"),
            object.flavor()};
  if (name == "startswith" || name == "endswith")
    return Value(has_affix(whole.bytes(), arguments.bind(name, {{"affix", {}}})[0], name == "startswith"));
  const bool has_no_arguments = arguments.positional.empty() && arguments.named.empty();
  if (has_no_arguments && (name == "upper" || name == "lower" || name == "capitalize" || name == "title"))
    return {recased(whole, name), object.flavor()};
  if (object.flavor() == Flavor::Markup) unsupported(text("the method '", name, "' of a safe string"));
  if (name == "split" || name == "rsplit") {
    const List given = arguments.bind(name, {{"sep", None()}, {"maxsplit", integer(-1)}});
    const std::int64_t most = integer_in(given[1]);
    if (!given[0].is<None>()) return (name == "split" ? split : split_from_right)(whole, text_in(given[0]).bytes(), most);
    if (name == "split" || most < 0) return split_at_spaces(whole, most);
  }
  if (name == "replace") {
    const List given = arguments.bind(name, {{"old", {}}, {"new", {}}, {"count", integer(-1)}});
    return joined(split(whole, text_in(given[0]).bytes(), integer_in(given[2])), text_in(given[1]));
  }
  if (name == "format") return brace_formatted(whole, arguments);
  if (name == "join") {
    const List items = to_list(arguments.bind(name, {{"items", None()}})[0]);
    for (const Value& item : items) text_in(item);
    return joined(items, whole);
  }
  if (has_no_arguments && name == "splitlines") return split_lines(whole);
  if (has_no_arguments && name == "isspace")
    return Value(whole.size() > 0 && skip_spaces(whole.bytes(), 0, Spaces::Python) == whole.size());
  if (has_no_arguments && name == "isdigit" && std::ranges::all_of(whole.bytes(), starts_character))
    return Value(whole.size() > 0 && whole.bytes().find_first_not_of("0123456789") == nowhere);
  if (arguments.positional.size() == 1 && arguments.named.empty()) {
    if (std::optional<Value> result = search(name, whole, text_in(arguments.positional[0]))) return std::move(*result);
  }
  unsupported(text("the method '", name, "' in this way"));
}

}  // namespace frit::llm::jinja
