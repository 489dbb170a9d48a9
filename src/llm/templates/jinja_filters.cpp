#include <algorithm>
#include <charconv>
#include <cmath>
#include <set>
#include <span>

#include "core/text.hpp"
#include "core/utf8.hpp"
#include "llm/templates/jinja_values.hpp"

namespace frit::llm::jinja {
namespace {

Value as_string(const Value& value) { return value.is<Text>() ? value : to_text(value); }

Value method(std::string_view name, const Value& value, List arguments = {}) {
  return call_string_method(name, as_string(value), {std::move(arguments)});
}

// `path` is None for the item itself, an index, or names and indices with dots between them.
Value member_at(Value item, const Value& path) {
  if (!path.is<Text>()) return path.is<None>() ? item : item_of(item, path);
  if (path.as<Text>()->bytes().find(',') != std::string::npos) unsupported("several attributes as one key");
  for (const Value& name : to_list(method("split", path, {Text(".")}))) {
    const std::string& bytes = text_in(name).bytes();
    std::int64_t index = 0;
    const bool is_index =
        std::from_chars(bytes.data(), bytes.data() + bytes.size(), index).ptr == bytes.data() + bytes.size();
    item = item_of(item, is_index && !bytes.empty() && index >= 0 ? integer(index) : name);
  }
  return item;
}

Value key_of(const Value& item, const Value& path, const Value& is_case_sensitive) {
  Value key = member_at(item, path);
  return key.is<Text>() && !is_true(is_case_sensitive) ? method("lower", key) : key;
}

List sorted(const List& items, const Value& path, const Value& is_case_sensitive, bool is_reversed) {
  std::vector<std::pair<Value, const Value*>> keyed;
  // In a list, as in Jinja, so that equal keys need no order.
  for (const Value& item : items) keyed.emplace_back(List{key_of(item, path, is_case_sensitive)}, &item);
  std::ranges::stable_sort(keyed, [&](const auto& a, const auto& b) {
    return std::is_lt(is_reversed ? compare(b.first, a.first) : compare(a.first, b.first));
  });
  List result;
  for (const auto& each : keyed) result.push_back(*each.second);
  return result;
}

Value unique(const Value& value, const List& given) {
  std::set<std::string> seen;
  List items;
  for (const Value& item : to_list(value)) {
    const Value key = key_of(item, given[1], given[0]);
    if (key.is<List>() || key.is<Dict>() || key.is<Real>()) unsupported("'unique' on such values");
    if (seen.insert(repr(as_integer(key) ? integer(integer_in(key)) : key).bytes()).second) items.push_back(item);
  }
  return {std::move(items), Flavor::Generator};
}

Arguments after(const Arguments& arguments, std::size_t count) {
  const auto rest = std::span(arguments.positional).subspan(count);
  return {{rest.begin(), rest.end()}, arguments.named};
}

// The selecting and mapping filters take any false value for an empty list.
List items_if_any(const Value& value) { return is_true(value) ? to_list(value) : List(); }

Value selected(std::string_view name, const Value& value, const Arguments& arguments) {
  const List& given = arguments.positional;
  const std::size_t test = name.ends_with("attr") ? 1 : 0;
  if (given.size() < test) invalid("a filter lacks the name of an attribute");
  const Arguments rest = after(arguments, std::min(test + 1, given.size()));
  List items = items_if_any(value);
  std::erase_if(items, [&](const Value& item) {
    const Value subject = test == 1 ? member_at(item, given[0]) : item;
    const bool passes =
        given.size() == test ? is_true(subject) : apply_test(text_in(given[test]).bytes(), subject, rest);
    return passes == name.starts_with("reject");
  });
  return {std::move(items), Flavor::Generator};
}

Value mapped(const Value& value, const Arguments& arguments) {
  List items = items_if_any(value);
  std::int64_t weight = 0;
  for (Value& item : items) {
    if (arguments.positional.empty()) {
      const List given = arguments.bind("map", {{"attribute", {}}, {"default", None()}});
      item = member_at(item, given[0]);
      if (item.is<Undefined>() && !given[1].is<None>()) item = given[1];
    } else {
      const std::string& filter = text_in(arguments.positional[0]).bytes();
      if (filter == "map") unsupported("'map' with itself");
      item = apply_filter(filter, item, after(arguments, 1));
    }
    check_size(weight += item.weight());
  }
  return {std::move(items), Flavor::Generator};
}

Value indentation(const Value& width) { return width.is<Text>() ? width : apply_operator("*", Text(" "), width); }

Value json_of(const Value& value, const List& given) {
  JsonStyle style{.is_ascii = is_true(given[0]), .sorts_keys = is_true(given[3])};
  if (!given[1].is<None>()) {
    style.indent = text_in(indentation(given[1])).bytes();
    style.item_separator = ",";
  }
  if (!given[2].is<None>()) {
    const List separators = to_list(given[2]);
    if (separators.size() != 2) invalid("'tojson' needs two separators");
    style.item_separator = text_in(separators[0]).bytes();
    style.key_separator = text_in(separators[1]).bytes();
  }
  return to_json(value, style);
}

Value indented(const Value& value, const List& given) {
  if (value.flavor() == Flavor::Markup) unsupported("'indent' on a safe string");
  const Value margin = indentation(given[0]);
  Text out;
  bool is_first = true;
  for (const Value& line : to_list(method("splitlines", apply_operator("+", value, Text("\n"))))) {
    if (!is_first) out.append("\n");
    if (is_first ? is_true(given[1]) : is_true(given[2]) || is_true(line)) out += text_in(margin);
    check_size(std::ssize(out += text_in(line)));
    is_first = false;
  }
  return out;
}

// Jinja's words start after white space, a hyphen or an opening bracket, where Python's start after any sign.
Value titled(const Value& value) {
  Text out;
  bool starts_word = true;
  for (const Value& character : to_list(as_string(value))) {
    out += text_in(method(starts_word ? "upper" : "lower", character));
    starts_word = is_true(method("isspace", character)) || text_in(character).bytes().find_first_of("-({[<") == 0;
  }
  return out;
}

std::optional<double> parsed_real(const Value& value) {
  if (value.is<Undefined>()) invalid("it converts a missing value to a number");
  if (!value.is<Text>()) return as_real(value);
  std::string bytes = text_in(method("strip", value)).bytes();
  if (bytes.starts_with('+') && !bytes.starts_with("+-")) bytes.erase(0, 1);
  double number = 0;
  const auto [end, error] = std::from_chars(bytes.data(), bytes.data() + bytes.size(), number);
  // Python also reads underscores, and the digits of other scripts.
  if (error == std::errc::result_out_of_range || (error == std::errc() && (*end == '_' || !std::isfinite(number))))
    unsupported("such a string as a number");
  return error == std::errc() && end == bytes.data() + bytes.size() ? std::optional(number) : std::nullopt;
}

std::optional<Value> filter_number(std::string_view name, const Value& value, const Arguments& arguments) {
  if (name == "int" || name == "float") {
    const Value otherwise = arguments.bind(name, {{"default", name == "int" ? integer(0) : Real{0}}})[0];
    const std::optional<double> number = parsed_real(value);
    if (!number || name == "float") return number ? Real{*number} : otherwise;
    if (as_integer(value)) return integer(integer_in(value));
    if (std::abs(*number) > 9e15) unsupported("arithmetic on numbers so large");
    return integer(static_cast<std::int64_t>(*number));
  }
  if (name == "abs" && arguments.positional.empty())
    return apply_sign(std::is_lt(compare(value, integer(0))) ? "-" : "+", value);
  if (name != "round") return std::nullopt;
  const std::int64_t places = integer_in(arguments.bind(name, {{"precision", integer(0)}})[0]);
  if (places < 0 || places > 100) unsupported("rounding to so many places");
  if (!value.is<Real>()) return integer(integer_in(value));
  std::string digits(512, '\0');
  double rounded = value.as<Real>()->value;
  char* const start = digits.data();
  const int precision = static_cast<int>(places);
  std::from_chars(start, std::to_chars(start, start + digits.size(), rounded, std::chars_format::fixed, precision).ptr,
                  rounded);
  return Real{rounded};
}

std::optional<Value> filter_text(std::string_view name, const Value& value, const Arguments& arguments) {
  if (name == "trim" || name == "upper" || name == "lower" || name == "capitalize")
    return call_string_method(name == "trim" ? "strip" : name, as_string(value), arguments);
  if (name == "replace") {
    const List given = arguments.bind(name, {{"old", {}}, {"new", {}}, {"count", integer(-1)}});
    if (arguments.positional.size() + arguments.named.size() < 2) invalid("'replace' needs two strings");
    return method(name, to_text(value), {to_text(given[0]), to_text(given[1]), given[2]});
  }
  if (name == "tojson")
    return json_of(
        value,
        arguments.bind(name, {{"ensure_ascii", {}}, {"indent", None()}, {"separators", None()}, {"sort_keys", {}}}));
  if (name == "indent")
    return indented(value, arguments.bind(name, {{"width", integer(4)}, {"first", {}}, {"blank", {}}}));
  if (name == "format" && arguments.named.empty())
    return apply_operator("%", as_string(value), Value(arguments.positional, Flavor::Tuple));
  if (!arguments.positional.empty() || !arguments.named.empty()) return std::nullopt;
  if (name == "string") return as_string(value);
  if (name == "safe") return Value(to_text(value), Flavor::Markup);
  if (name == "escape" || name == "e") return Value(escaped_html(value), Flavor::Markup);
  if (name == "title") return titled(value);
  return std::nullopt;
}

std::optional<Value> filter_order(std::string_view name, const Value& value, const Arguments& arguments) {
  if (name == "sort") {
    const List given = arguments.bind(name, {{"reverse", {}}, {"case_sensitive", {}}, {"attribute", None()}});
    return sorted(to_list(value), given[2], given[1], is_true(given[0]));
  }
  if (name == "dictsort") {
    const List given = arguments.bind(name, {{"case_sensitive", {}}, {"by", Text("key")}, {"reverse", {}}});
    return sorted(items_of(value), integer(text_in(given[1]).bytes() == "key" ? 0 : 1), given[0], is_true(given[2]));
  }
  if (name != "unique" && name != "min" && name != "max") return std::nullopt;
  const List given = arguments.bind(name, {{"case_sensitive", {}}, {"attribute", None()}});
  if (name == "unique") return unique(value, given);
  return item_of(sorted(to_list(value), given[1], given[0], name == "max"), integer(0));
}

std::optional<Value> filter_items(std::string_view name, const Value& value, const Arguments& arguments) {
  if (name == "select" || name == "reject" || name == "selectattr" || name == "rejectattr")
    return selected(name, value, arguments);
  if (name == "map") return mapped(value, arguments);
  if (name == "join") {
    const List given = arguments.bind(name, {{"d", Text()}, {"attribute", None()}});
    List items = to_list(value);
    for (Value& item : items) item = member_at(item, given[1]);
    return joined(items, to_text(given[0]));
  }
  if (name == "sum") {
    List given = arguments.bind(name, {{"attribute", None()}, {"start", integer(0)}});
    if (!as_real(given[1])) unsupported("a sum of lists");
    for (const Value& item : to_list(value)) given[1] = apply_operator("+", given[1], member_at(item, given[0]));
    return given[1];
  }
  if (!arguments.positional.empty() || !arguments.named.empty()) return std::nullopt;
  if (name == "length" || name == "count") return integer(length_of(value));
  if (name == "list") return to_list(value);
  if (name == "items") return Value(value.is<Undefined>() ? List() : items_of(value), Flavor::Generator);
  if (name == "last" && value.flavor() == Flavor::Generator) invalid("it asks a generator for its last item");
  if (name == "first" || name == "last") return item_of(to_list(value), integer(name == "last" ? -1 : 0));
  if (name != "reverse") return std::nullopt;
  Value reversed = slice_of(value.is<Text>() ? value : to_list(value), None(), None(), integer(-1));
  if (value.is<Text>() || value.flavor() == Flavor::Generator) return reversed;
  return Value(to_list(reversed), Flavor::Generator);
}

}  // namespace

Value apply_filter(std::string_view name, const Value& value, const Arguments& arguments) {
  if (name == "default" || name == "d") {
    const List given = arguments.bind(name, {{"default_value", Text()}, {"boolean", {}}});
    return value.is<Undefined>() || (is_true(given[1]) && !is_true(value)) ? given[0] : value;
  }
  for (const auto group : {filter_items, filter_text, filter_order, filter_number}) {
    if (std::optional<Value> result = group(name, value, arguments)) return std::move(*result);
  }
  unsupported(text("the filter '", name, "' in this way"));
}

}  // namespace frit::llm::jinja
