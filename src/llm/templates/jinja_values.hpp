#pragma once

#include <compare>
#include <optional>

#include "llm/templates/jinja.hpp"

// Operations on values, which behave as Python's do.
namespace frit::llm::jinja {

// Raises the error for a template that needs `what`.
[[noreturn]] void unsupported(std::string_view what);
// Raises the error for something that Jinja refuses too.
[[noreturn]] void invalid(std::string_view what);
// Raises if so many bytes, or items, would be too large a value.
void check_size(std::int64_t bytes);
void check_count(std::int64_t items);

struct Arguments {
  // A value for each of `parameters`, which have their defaults.
  [[nodiscard]] List bind(std::string_view function, Dict parameters) const;

  List positional = {};
  Dict named = {};
  bool has_foreign_names = false;
};

inline Value integer(std::int64_t number) { return Value(number); }
std::optional<std::int64_t> as_integer(const Value& value);
std::optional<double> as_real(const Value& value);
// These raise for a value of another type.
std::int64_t integer_in(const Value& value);
const Text& text_in(const Value& value);

inline bool is_list_or_tuple(const Value& value) {
  return value.is<List>() && (value.flavor() == Flavor::Plain || value.flavor() == Flavor::Tuple);
}

bool is_true(const Value& value);
bool are_equal(const Value& a, const Value& b);
std::partial_ordering compare(const Value& a, const Value& b);
std::int64_t length_of(const Value& value);
List to_list(const Value& value);
// Tuples of a key and its value.
List items_of(const Value& dict);
// Jinja's `object.name` prefers a method, and its `object[key]` an item.
Value attribute_of(const Value& object, std::string_view name);
Value item_of(const Value& object, const Value& key);
Value slice_of(const Value& object, const Value& start, const Value& stop, const Value& step);

// jinja_operators.cpp
Value apply_operator(std::string_view spelling, const Value& left, const Value& right);
Value apply_sign(std::string_view spelling, const Value& number);

// jinja_printing.cpp
Text to_text(const Value& value);
Text repr(const Value& value);
Text escaped_html(const Value& value);
struct JsonStyle {
  bool is_ascii = false;
  bool sorts_keys = false;
  std::optional<std::string> indent = {};
  std::string item_separator = ", ";
  std::string key_separator = ": ";
};
Text to_json(const Value& value, const JsonStyle& style);

// jinja_strings.cpp
Text joined(const List& items, const Text& separator);
std::size_t find_text(std::string_view whole, std::string_view part, std::size_t start = 0);
Text percent_formatted(const Text& format, const List& values);
Value call_string_method(std::string_view name, const Value& object, const Arguments& arguments);

// jinja_filters.cpp
Value apply_filter(std::string_view name, const Value& value, const Arguments& arguments);

// jinja_functions.cpp
bool apply_test(std::string_view name, const Value& value, const Arguments& arguments);
Value call_function(const Function& function, const Arguments& arguments);

}  // namespace frit::llm::jinja
