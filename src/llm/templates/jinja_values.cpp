#include "llm/templates/jinja_values.hpp"

#include <algorithm>
#include <array>
#include <span>

#include "core/control_characters.hpp"
#include "core/text.hpp"
#include "core/utf8.hpp"
#include "llm/tokenizer/utf8.hpp"

namespace frit::llm::jinja {
namespace {

constexpr std::int64_t heaviest_value = 64 << 20;
constexpr std::int64_t item_weight = 64;
constexpr int deepest_value = 64;

// All of Python's, since one hides an item of the same name. Jinja's sandbox makes those that change a dict undefined.
constexpr auto dict_methods = std::to_array<std::string_view>({"items", "keys", "values", "get", "copy", "fromkeys"});
constexpr auto barred_methods = std::to_array<std::string_view>({"pop", "popitem", "update", "clear", "setdefault"});
constexpr auto list_methods = std::to_array<std::string_view>({"index", "count", "copy"});
constexpr auto string_methods = std::to_array<std::string_view>(
    {"capitalize", "casefold",     "center",       "count",   "encode",     "endswith",    "expandtabs",
     "find",       "format",       "format_map",   "index",   "isalnum",    "isalpha",     "isascii",
     "isdecimal",  "isdigit",      "isidentifier", "islower", "isnumeric",  "isprintable", "isspace",
     "istitle",    "isupper",      "join",         "ljust",   "lower",      "lstrip",      "maketrans",
     "partition",  "removeprefix", "removesuffix", "replace", "rfind",      "rindex",      "rjust",
     "rpartition", "rsplit",       "rstrip",       "split",   "splitlines", "startswith",  "strip",
     "swapcase",   "title",        "translate",    "upper",   "zfill"});

constexpr auto number_attributes = std::to_array<std::string_view>({"real", "imag", "numerator", "denominator"});

void check_is_no_loop(const Value& value) {
  if (value.flavor() == Flavor::Loop) unsupported("the items of the variable 'loop'");
}

Value method_of(const Value& object, std::string_view name) {
  std::span<const std::string_view> names;
  if (as_real(object) && std::ranges::count(number_attributes, name) > 0) unsupported("an attribute of a number");
  if (object.is<Dict>() && object.flavor() != Flavor::Loop) names = dict_methods;
  if (object.is<List>()) names = list_methods;
  if (object.is<Text>()) names = string_methods;
  const auto found = std::ranges::find(names, name);
  return found == names.end() ? Value() : Function{*found, std::make_shared<const Value>(object)};
}

const Value* member_of(const Value& object, std::string_view name) {
  if (object.is<Undefined>()) invalid("it needs a message or a value that is not there");
  const Dict* const members = object.is<Namespace>() ? object.as<Namespace>()->members : object.as<Dict>();
  return members != nullptr ? find(*members, name) : nullptr;
}

bool has_positions(const Value& value) {
  return value.is<Text>() ||
         (value.is<List>() && value.flavor() != Flavor::View && value.flavor() != Flavor::Generator);
}

bool are_equal_dicts(const Dict& a, const Dict& b) {
  if (a.size() != b.size()) return false;
  for (std::size_t i = 0; i < a.size(); ++i) {
    const Value* const other = a[i].first == b[i].first ? &b[i].second : find(b, a[i].first);
    if (other == nullptr || !are_equal(a[i].second, *other)) return false;
  }
  return true;
}

// Where each character starts, and then the end.
std::vector<std::uint32_t> character_starts(const std::string& bytes) {
  std::vector<std::uint32_t> starts;
  for (std::uint32_t i = 0; i <= bytes.size(); ++i) {
    if (starts_character(bytes[i])) starts.push_back(i);
  }
  return starts;
}

}  // namespace

void unsupported(std::string_view what) {
  fail<ValueError>("frit cannot follow this model's chat template, which uses ", without_controls(what));
}

void invalid(std::string_view what) {
  fail<ValueError>("the chat template fails on these messages: ", without_controls(what));
}

void check_size(std::int64_t bytes) {
  if (bytes > heaviest_value) fail<ValueError>("the conversation, or what the template makes of it, is too large");
}

void check_count(std::int64_t items) { check_size(std::min(items, heaviest_value) * item_weight); }

Value::Value(Function function) {
  if (function.object) count(*function.object);
  held_ = std::move(function);
}

Value::Value(Text text, Flavor flavor) : weight_(1 + std::ssize(text)), flavor_(flavor) {
  check_size(weight_);
  held_ = std::make_shared<const Text>(std::move(text));
}

Value::Value(List items, Flavor flavor) : flavor_(flavor) {
  for (const Value& item : items) count(item);
  if (flavor == Flavor::Generator) is_used_up_ = std::make_shared<bool>(false);
  held_ = std::make_shared<const List>(std::move(items));
}

Value::Value(Dict members, Flavor flavor) : flavor_(flavor) {
  for (const auto& [name, value] : members) {
    weight_ += std::ssize(name);
    count(value);
  }
  held_ = std::make_shared<const Dict>(std::move(members));
}

void Value::count(const Value& item) {
  weight_ += item_weight + item.weight_;
  depth_ = std::max(depth_, item.depth_ + 1);
  check_size(weight_);
  if (depth_ > deepest_value) unsupported("values nested so deeply");
}

const Value* find(const Dict& members, std::string_view name) {
  const auto found = std::ranges::find(members, name, &Dict::value_type::first);
  return found == members.end() ? nullptr : &found->second;
}

void assign(Dict& members, std::string_view name, Value value) {
  const auto found = std::ranges::find(members, name, &Dict::value_type::first);
  (found != members.end() ? *found : members.emplace_back(name, Value())).second = std::move(value);
}

List Arguments::bind(std::string_view function, Dict parameters) const {
  if (positional.size() > parameters.size()) unsupported(text("'", function, "' with so many arguments"));
  for (const auto& [name, value] : named) {
    if (find(parameters, name) == nullptr) unsupported(text("'", function, "' with the argument '", name, "'"));
    assign(parameters, name, value);
  }
  List values = positional;
  for (auto& parameter : std::span(parameters).subspan(values.size())) values.push_back(std::move(parameter.second));
  return values;
}

std::optional<std::int64_t> as_integer(const Value& value) {
  if (const bool* const truth = value.as<bool>()) return *truth;
  if (const auto* const number = value.as<std::int64_t>()) return *number;
  return std::nullopt;
}

std::optional<double> as_real(const Value& value) {
  if (const Real* const number = value.as<Real>()) return number->value;
  return as_integer(value);
}

std::int64_t integer_in(const Value& value) {
  const std::optional<std::int64_t> number = as_integer(value);
  if (!number) invalid("it has another value in the place of a whole number");
  return *number;
}

const Text& text_in(const Value& value) {
  if (!value.is<Text>()) invalid("it has another value in the place of a string");
  return *value.as<Text>();
}

bool is_true(const Value& value) {
  if (const std::optional<double> number = as_real(value)) return *number != 0;
  if (value.is<Text>()) return value.as<Text>()->size() > 0;
  if (value.is<List>()) return !value.as<List>()->empty() || value.flavor() == Flavor::Generator;
  if (value.is<Dict>()) return !value.as<Dict>()->empty();
  return !value.is<None>() && !value.is<Undefined>();
}

bool are_equal(const Value& a, const Value& b) {
  if (as_real(a)) return as_real(b) && std::is_eq(compare(a, b));
  if (a.is<Text>()) return b.is<Text>() && a.as<Text>()->bytes() == b.as<Text>()->bytes();
  if (a.is<Dict>()) return b.is<Dict>() && are_equal_dicts(*a.as<Dict>(), *b.as<Dict>());
  if (a.is<List>()) {
    if (!b.is<List>() || a.flavor() != b.flavor()) return false;
    if (!has_positions(a)) unsupported("a comparison of generators or of a dict's views");
    return std::ranges::equal(*a.as<List>(), *b.as<List>(), are_equal);
  }
  if (a.is<Namespace>()) return b.is<Namespace>() && a.as<Namespace>()->members == b.as<Namespace>()->members;
  if ((a.is<Function>() && b.is<Function>()) || (a.is<Macro>() && b.is<Macro>()))
    unsupported("a comparison of functions");
  return (a.is<None>() && b.is<None>()) || (a.is<Undefined>() && b.is<Undefined>());
}

std::partial_ordering compare(const Value& a, const Value& b) {
  if (as_integer(a) && as_integer(b)) return integer_in(a) <=> integer_in(b);
  if (const std::optional<double> x = as_real(a), y = as_real(b); x && y) return *x <=> *y;
  if (a.is<Text>() && b.is<Text>()) return a.as<Text>()->bytes() <=> b.as<Text>()->bytes();
  if (!a.is<List>() || !b.is<List>() || a.flavor() != b.flavor() || !has_positions(a))
    invalid("it orders values that have no order");
  const auto [left, right] = std::ranges::mismatch(*a.as<List>(), *b.as<List>(), are_equal);
  if (left != a.as<List>()->end() && right != b.as<List>()->end()) return compare(*left, *right);
  return a.as<List>()->size() <=> b.as<List>()->size();
}

std::int64_t length_of(const Value& value) {
  check_is_no_loop(value);
  if (value.is<Text>()) return std::ranges::count_if(value.as<Text>()->bytes(), starts_character);
  if (value.is<Dict>()) return std::ssize(*value.as<Dict>());
  if (value.is<List>() && value.flavor() != Flavor::Generator) return std::ssize(*value.as<List>());
  if (!value.is<Undefined>()) invalid("it asks for the length of a value that has none");
  return 0;
}

List to_list(const Value& value) {
  check_is_no_loop(value);
  if (value.use_up()) unsupported("the result of a filter such as 'map' twice, without 'list'");
  if (value.is<List>()) return *value.as<List>();
  List items;
  if (const Text* const whole = value.as<Text>()) {
    check_count(std::ssize(*whole));
    for (std::size_t start = 0, end = 0; start < whole->size(); start = end) {
      next_character(whole->bytes(), end);
      items.emplace_back(whole->part(start, end - start));
    }
  } else if (value.is<Dict>()) {
    for (const auto& member : *value.as<Dict>())
      items.emplace_back(Text(member.first, value.flavor() == Flavor::ForeignKeys));
  } else if (!value.is<Undefined>()) {
    invalid("it has another value in the place of a list");
  }
  return items;
}

List items_of(const Value& dict) {
  check_is_no_loop(dict);
  if (!dict.is<Dict>()) invalid("it has another value in the place of a dict");
  List items;
  for (const auto& [name, value] : *dict.as<Dict>())
    items.emplace_back(List{Text(name, dict.flavor() == Flavor::ForeignKeys), value}, Flavor::Tuple);
  return items;
}

Value attribute_of(const Value& object, std::string_view name) {
  if (Value method = method_of(object, name); method.is<Function>()) return method;
  const Value* const found = member_of(object, name);
  return found == nullptr || (object.is<Dict>() && std::ranges::count(barred_methods, name) > 0) ? Value() : *found;
}

Value item_of(const Value& object, const Value& key) {
  if (key.is<Text>() || object.is<Undefined>()) {
    const std::string_view name = key.is<Text>() ? std::string_view(key.as<Text>()->bytes()) : "";
    const Value* const found = member_of(object, name);
    return found != nullptr ? *found : method_of(object, name);
  }
  if (!as_integer(key) || !has_positions(object)) return {};
  const std::int64_t size = length_of(object);
  const std::int64_t index = integer_in(key) + (integer_in(key) < 0 ? size : 0);
  if (index < 0 || index >= size) return {};
  return object.is<Text>() ? slice_of(object, integer(index), integer(index + 1), None()) : (*object.as<List>())[index];
}

Value slice_of(const Value& object, const Value& start, const Value& stop, const Value& step) {
  if (!has_positions(object)) invalid("it slices a value that is no string or list");
  const std::int64_t size = length_of(object);
  const std::int64_t stride = step.is<None>() ? 1 : std::clamp(integer_in(step), -size - 1, size + 1);
  if (stride == 0) invalid("a slice has a step of 0");
  const std::int64_t low = stride > 0 ? 0 : -1;
  const std::int64_t high = size + low;
  const auto edge = [&](const Value& given, std::int64_t otherwise) {
    if (given.is<None>()) return otherwise;
    return std::clamp(integer_in(given) + (integer_in(given) < 0 ? size : 0), low, high);
  };
  const std::int64_t first = edge(start, stride > 0 ? low : high);
  const std::int64_t end = edge(stop, stride > 0 ? high : low);
  if (const Text* const whole = object.as<Text>()) {
    const std::vector<std::uint32_t> starts = character_starts(whole->bytes());
    if (stride == 1) return {whole->part(starts[first], starts[std::max(first, end)] - starts[first]), object.flavor()};
    Text chosen;
    for (std::int64_t i = first; stride > 0 ? i < end : i > end; i += stride)
      chosen += whole->part(starts[i], starts[i + 1] - starts[i]);
    return {std::move(chosen), object.flavor()};
  }
  List chosen;
  for (std::int64_t i = first; stride > 0 ? i < end : i > end; i += stride) chosen.push_back((*object.as<List>())[i]);
  return {std::move(chosen), object.flavor()};
}

}  // namespace frit::llm::jinja
