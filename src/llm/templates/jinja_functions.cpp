#include <algorithm>
#include <chrono>
#include <ctime>
#include <mutex>

#include "core/control_characters.hpp"
#include "core/text.hpp"
#include "llm/templates/jinja_values.hpp"
#include "llm/tokenizer/utf8.hpp"

namespace frit::llm::jinja {
namespace {

constexpr std::int64_t longest_range = 100'000;
constexpr std::int64_t most_members = 10'000;

Text local_time(const Text& format) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);  // std::localtime has one buffer.
  const std::time_t now = std::chrono::system_clock::to_time_t(std::chrono::system_clock::now());
  std::string bytes(256, '\0');
  bytes.resize(std::strftime(bytes.data(), bytes.size(), format.bytes().c_str(), std::localtime(&now)));
  return Text(take_characters(bytes), format.has_foreign());
}

Value range(const List& given) {
  if (given.empty() || given.size() > 3) invalid("'range' takes one to three numbers");
  for (const Value& number : given) {
    if (integer_in(number) < INT32_MIN || integer_in(number) > INT32_MAX) unsupported("a range so long");
  }
  const std::int64_t stop = integer_in(given[given.size() > 1 ? 1 : 0]);
  const std::int64_t step = given.size() == 3 ? integer_in(given[2]) : 1;
  if (step == 0) invalid("a range has a step of 0");
  List numbers;
  for (std::int64_t i = given.size() > 1 ? integer_in(given[0]) : 0; step > 0 ? i < stop : i > stop; i += step) {
    if (std::ssize(numbers) == longest_range) unsupported("a range so long");
    numbers.emplace_back(i);
  }
  return {std::move(numbers), Flavor::Range};
}

Value new_dict(const Arguments& arguments) {
  if (arguments.positional.size() > 1) invalid("'dict' takes one value without a name");
  Dict members;
  bool has_foreign_keys = arguments.has_foreign_names;
  for (const Value& source : arguments.positional) {
    for (const Value& item : source.is<Dict>() ? items_of(source) : to_list(source)) {
      const List pair = to_list(item);
      if (pair.size() != 2 || !pair[0].is<Text>()) unsupported("a key that is not a string");
      if (std::ssize(members) == most_members) unsupported("a dict so large");
      has_foreign_keys |= text_in(pair[0]).has_foreign();
      assign(members, text_in(pair[0]).bytes(), pair[1]);
    }
  }
  for (const auto& [name, value] : arguments.named) assign(members, name, value);
  return {std::move(members), has_foreign_keys ? Flavor::ForeignKeys : Flavor::Plain};
}

Value call_method(std::string_view name, const Value& object, const Arguments& arguments) {
  if (object.is<Text>()) return call_string_method(name, object, arguments);
  if (name == "get") {
    const List given = arguments.bind(name, {{"key", {}}, {"default", None()}});
    return is_true(apply_operator("in", given[0], object)) ? item_of(object, given[0]) : given[1];
  }
  if (name == "index" || name == "count") {
    const Value wanted = arguments.bind(name, {{"value", {}}})[0];
    const auto is_wanted = [&](const Value& item) { return are_equal(item, wanted); };
    const List items = to_list(object);
    if (name == "count") return integer(std::ranges::count_if(items, is_wanted));
    const auto found = std::ranges::find_if(items, is_wanted);
    if (found == items.end()) invalid("it looks for an item that is not there");
    return integer(found - items.begin());
  }
  if (name == "fromkeys" || !arguments.positional.empty()) unsupported(text("the method '", name, "' in this way"));
  if (name == "copy") return object;
  List items = items_of(object);
  if (name != "items") {
    for (Value& item : items) item = item_of(item, integer(name == "keys" ? 0 : 1));
  }
  return {std::move(items), Flavor::View};
}

std::optional<bool> test_type(std::string_view name, const Value& value) {
  if (name == "defined" || name == "undefined") return value.is<Undefined>() == (name == "undefined");
  if (name == "true" || name == "false") return value.is<bool>() && is_true(value) == (name == "true");
  if (name == "none") return value.is<None>();
  if (value.flavor() == Flavor::Loop) return std::nullopt;
  if (name == "string") return value.is<Text>();
  if (name == "mapping") return value.is<Dict>();
  if (name == "boolean") return value.is<bool>();
  if (name == "number") return as_real(value).has_value();
  if (name == "integer") return value.is<std::int64_t>() || (value.is<Real>() && value.as<Real>()->digits);
  if (name == "float") return value.is<Real>() && !value.as<Real>()->digits;
  if (name == "callable") return value.is<Function>() || value.is<Macro>() || value.is<Undefined>();
  const bool is_iterable = value.is<Text>() || value.is<List>() || value.is<Dict>() || value.is<Undefined>();
  if (name == "iterable") return is_iterable;
  if (name == "sequence") return is_iterable && value.flavor() != Flavor::View && value.flavor() != Flavor::Generator;
  if (name == "odd" || name == "even") return (integer_in(value) % 2 == 0) == (name == "even");
  return std::nullopt;
}

std::optional<bool> test_against(std::string_view name, const Value& value, const Value& other) {
  using Names = std::pair<std::string_view, std::string_view>;
  for (const auto& [word, sign] : {Names{"equalto", "=="},
                                   {"eq", "=="},
                                   {"ne", "!="},
                                   {"in", "in"},
                                   {"lt", "<"},
                                   {"lessthan", "<"},
                                   {"le", "<="},
                                   {"gt", ">"},
                                   {"greaterthan", ">"},
                                   {"ge", ">="}}) {
    if (name == word || name == sign) return is_true(apply_operator(sign, value, other));
  }
  if (name == "divisibleby") return !is_true(apply_operator("%", integer(integer_in(value)), other));
  if (name == "sameas" && (other.is<bool>() || other.is<None>()))
    return value.is<bool>() == other.is<bool>() && are_equal(other, value);
  return std::nullopt;
}

}  // namespace

bool apply_test(std::string_view name, const Value& value, const Arguments& arguments) {
  const List& given = arguments.positional;
  const std::optional<bool> passes = given.empty() ? test_type(name, value) : test_against(name, value, given[0]);
  if (!passes || given.size() > 1 || !arguments.named.empty()) unsupported(text("the test '", name, "' in this way"));
  return *passes;
}

Value call_function(const Function& function, const Arguments& arguments) {
  const std::string_view name = function.name;
  if (function.object) return call_method(name, *function.object, arguments);
  if (name == "dict" || name == "namespace") return new_dict(arguments);
  if (name == "range" && arguments.named.empty()) return range(arguments.positional);
  if (name == "strftime_now") return local_time(text_in(arguments.bind(name, {{"format", {}}})[0]));
  if (name != "raise_exception") unsupported(text("the function '", name, "' in this way"));
  std::string reason = to_text(arguments.bind(name, {{"message", {}}})[0]).bytes().substr(0, 500);
  fail<ValueError>("the template refuses the messages: ", without_controls(take_characters(reason)));
}

}  // namespace frit::llm::jinja
