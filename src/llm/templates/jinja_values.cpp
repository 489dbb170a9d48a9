#include <algorithm>
#include <chrono>
#include <ctime>
#include <mutex>
#include <optional>

#include "core/control_characters.hpp"
#include "core/text.hpp"
#include "core/utf8.hpp"
#include "llm/templates/jinja_tree.hpp"
#include "llm/tokenizer/utf8.hpp"

namespace frit::llm::jinja {
namespace {

constexpr std::int64_t heaviest_value = 64 << 20;
constexpr std::int64_t item_weight = 64;
constexpr int deepest_value = 32;
constexpr std::int64_t longest_range = 100'000;

void check_weight(std::int64_t weight) {
  if (weight > heaviest_value) fail<ValueError>("the conversation, or what the template makes of it, is too large");
}

std::optional<std::int64_t> as_number(const Value& value) {
  if (const bool* const truth = value.as<bool>()) return *truth;
  if (const auto* const number = value.as<std::int64_t>()) return *number;
  return std::nullopt;
}

std::int64_t number_in(const Value& value) {
  const std::optional<std::int64_t> number = as_number(value);
  if (!number) unsupported("another value in the place of a number");
  return *number;
}

const Text& text_in(const Value& value) {
  if (!value.is<Text>()) unsupported("another value in the place of a string");
  return *value.as<Text>();
}

bool are_equal(const Value& a, const Value& b) {
  if (as_number(a)) return as_number(a) == as_number(b);
  if (a.is<Text>()) return b.is<Text>() && a.as<Text>()->bytes() == b.as<Text>()->bytes();
  if (a.is<List>()) return b.is<List>() && std::ranges::equal(*a.as<List>(), *b.as<List>(), are_equal);
  if (a.is<Dict>()) {
    return b.is<Dict>() && a.as<Dict>()->size() == b.as<Dict>()->size() &&
           std::ranges::all_of(*a.as<Dict>(), [&](const auto& member) {
             const Value* const other = find(*b.as<Dict>(), member.first);
             return other != nullptr && are_equal(member.second, *other);
           });
  }
  if (!a.is<None>() && !a.is<Undefined>()) unsupported("a comparison of functions or namespaces");
  return a.is<None>() ? b.is<None>() : b.is<Undefined>();
}

bool contains(const Value& whole, const Value& part) {
  if (whole.is<Text>()) return whole.as<Text>()->bytes().find(text_in(part).bytes()) != std::string::npos;
  return std::ranges::any_of(to_list(whole), [&](const Value& item) { return are_equal(item, part); });
}

Text joined(const List& items, const Text& separator) {
  Text whole;
  for (const Value& item : items) {
    if (&item != items.data()) whole += separator;
    whole += to_text(item);
    check_weight(std::ssize(whole));
  }
  return whole;
}

List split(const Text& whole, const std::string& separator) {
  if (separator.empty()) unsupported("an empty separator");
  List parts;
  std::size_t start = 0;
  for (std::size_t end = 0; (end = whole.bytes().find(separator, start)) != std::string::npos;
       start = end + separator.size()) {
    parts.emplace_back(whole.part(start, end - start));
    check_weight(std::ssize(parts) * item_weight);
  }
  parts.emplace_back(whole.part(start));
  return parts;
}

Text stripped(const Text& whole, const List& arguments, bool left, bool right) {
  const std::string& bytes = whole.bytes();
  std::size_t start = 0;
  std::size_t end = bytes.size();
  if (arguments.empty()) {
    if (left) start = skip_spaces(bytes, 0, Spaces::Python);
    if (right) end = skip_spaces_back(bytes, end, Spaces::Python);
  } else {
    const std::string& letters = text_in(arguments[0]).bytes();
    if (!std::ranges::all_of(letters, starts_character)) unsupported("stripping characters beyond ASCII");
    if (left) start = std::min(bytes.find_first_not_of(letters), end);
    if (right) end = bytes.find_last_not_of(letters) + 1;
  }
  return whole.part(start, std::max(start, end) - start);
}

Text recased(const Text& whole, bool first_is_upper, bool rest_is_upper) {
  std::string bytes = whole.bytes();
  if (!std::ranges::all_of(bytes, starts_character)) unsupported("changing the case of characters beyond ASCII");
  for (char& letter : bytes) {
    const bool is_upper = &letter == bytes.data() ? first_is_upper : rest_is_upper;
    if ((letter | 0x20) >= 'a' && (letter | 0x20) <= 'z')
      letter = static_cast<char>(is_upper ? letter & ~0x20 : letter | 0x20);
  }
  return Text(bytes, whole.has_foreign());
}

Text json_string(const Text& whole) {
  constexpr std::string_view escaped = "\"\\\n\r\t\b\f";
  constexpr std::string_view letters = "\"\\nrtbf";
  constexpr std::string_view digits = "0123456789abcdef";
  std::string quoted = "\"";
  for (const char byte : whole.bytes()) {
    if (const std::size_t index = escaped.find(byte); index != std::string_view::npos) {
      quoted += {'\\', letters[index]};
    } else if (static_cast<unsigned char>(byte) < ' ') {
      quoted += {'\\', 'u', '0', '0', digits[byte >> 4], digits[byte & 15]};
    } else {
      quoted += byte;
    }
  }
  return Text(quoted + '"', whole.has_foreign());
}

List items_of(const Dict& members) {
  List items;
  for (const auto& [name, value] : members) items.emplace_back(List{Text(name, true), value});
  return items;
}

Text local_time(const Text& format) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);  // std::localtime has one buffer.
  const std::time_t now = std::chrono::system_clock::to_time_t(std::chrono::system_clock::now());
  std::string bytes(256, '\0');
  bytes.resize(std::strftime(bytes.data(), bytes.size(), format.bytes().c_str(), std::localtime(&now)));
  return Text(take_characters(bytes), format.has_foreign());
}

Value arithmetic(std::string_view sign, std::int64_t a, std::int64_t b) {
  if (sign == "<") return Value(a < b);
  if (sign == ">") return Value(a > b);
  if (sign == "<=") return Value(a <= b);
  if (sign == ">=") return Value(a >= b);
  if (std::max(std::abs(a), std::abs(b)) > INT32_MAX) unsupported("numbers beyond 32 bits");
  if (sign == "+") return Value(a + b);
  if (sign == "-") return Value(a - b);
  if (sign == "*") return Value(a * b);
  if (sign == "/" || b == 0) unsupported("fractions, or a division by zero");
  const std::int64_t remainder = (a % b + b) % b;
  return Value(sign == "%" ? remainder : (a - remainder) / b);
}

}  // namespace

void unsupported(std::string_view what) {
  fail<ValueError>("frit cannot follow this model's chat template, which uses ", without_controls(what));
}

Value::Value(Text text) : weight_(1 + std::ssize(text)) {
  check_weight(weight_);
  held_ = std::make_shared<const Text>(std::move(text));
}

Value::Value(List items) {
  for (const Value& item : items) count(item);
  held_ = std::make_shared<const List>(std::move(items));
}

Value::Value(Dict members) {
  for (const auto& [name, value] : members) {
    weight_ += std::ssize(name);
    count(value);
  }
  held_ = std::make_shared<const Dict>(std::move(members));
}

void Value::count(const Value& item) {
  weight_ += item_weight + item.weight_;
  depth_ = std::max(depth_, item.depth_ + 1);
  check_weight(weight_);
  if (depth_ > deepest_value) unsupported("values nested so deeply");
}

bool is_true(const Value& value) {
  if (as_number(value)) return as_number(value) != 0;
  if (value.is<Text>()) return value.as<Text>()->size() > 0;
  if (value.is<List>()) return !value.as<List>()->empty();
  if (value.is<Dict>()) return !value.as<Dict>()->empty();
  return !value.is<None>() && !value.is<Undefined>();
}

Text to_text(const Value& value) {
  if (value.is<Text>()) return *value.as<Text>();
  if (value.is<bool>()) return Text(is_true(value) ? "True" : "False");
  if (value.is<std::int64_t>()) return Text(std::to_string(number_in(value)));
  if (!value.is<None>() && !value.is<Undefined>()) unsupported("a list or an object as text");
  return Text(value.is<None>() ? "None" : "");
}

List to_list(const Value& value) {
  if (value.is<List>()) return *value.as<List>();
  List items;
  if (const Text* const whole = value.as<Text>()) {
    check_weight(std::ssize(*whole) * item_weight);
    for (std::size_t start = 0, end = 0; start < whole->size(); start = end) {
      next_character(whole->bytes(), end);
      items.emplace_back(whole->part(start, end - start));
    }
  } else if (value.is<Dict>()) {
    for (const auto& member : *value.as<Dict>()) items.emplace_back(Text(member.first, true));
  } else if (!value.is<Undefined>()) {
    unsupported("another value in the place of a list");
  }
  return items;
}

const Value* find(const Dict& members, std::string_view name) {
  const auto found = std::ranges::find(members, name, &Dict::value_type::first);
  return found == members.end() ? nullptr : &found->second;
}

Value item_of(const Value& object, const Value& key) {
  if (object.is<Undefined>()) fail<ValueError>("the template needs a message or a value that is not there");
  const Dict* const members = object.is<Namespace>() ? object.as<Namespace>()->members : object.as<Dict>();
  if (members != nullptr) {
    const Value* const found = key.is<Text>() ? find(*members, key.as<Text>()->bytes()) : nullptr;
    return found != nullptr ? *found : Value();
  }
  if (!as_number(key)) return {};
  if (object.is<Text>()) return item_of(to_list(object), key);
  const std::int64_t size = object.is<List>() ? std::ssize(*object.as<List>()) : 0;
  const std::int64_t index = number_in(key);
  return index >= -size && index < size ? (*object.as<List>())[(index + size) % size] : Value();
}

Value slice_of(const Value& object, const Value& start, const Value& stop, const Value& step) {
  const std::int64_t stride = step.is<None>() ? 1 : number_in(step);
  if (stride == 0 || (!object.is<Text>() && !object.is<List>())) unsupported("such a slice");
  const List items = to_list(object);
  const std::int64_t low = stride > 0 ? 0 : -1;
  const std::int64_t high = std::ssize(items) + low;
  const auto edge = [&](const Value& given, std::int64_t otherwise) {
    if (given.is<None>()) return otherwise;
    return std::clamp(number_in(given) + (number_in(given) < 0 ? std::ssize(items) : 0), low, high);
  };
  const std::int64_t end = edge(stop, stride > 0 ? high : low);
  List chosen;
  for (std::int64_t i = edge(start, stride > 0 ? low : high); stride > 0 ? i < end : i > end; i += stride)
    chosen.push_back(items[i]);
  return object.is<Text>() ? Value(joined(chosen, {})) : Value(std::move(chosen));
}

Value apply_operator(std::string_view spelling, const Value& left, const Value& right) {
  if (spelling == "==" || spelling == "!=") return Value(are_equal(left, right) == (spelling == "=="));
  if (spelling == "in") return Value(contains(right, left));
  if (spelling == "~" || (spelling == "+" && left.is<Text>() && right.is<Text>())) return joined({left, right}, {});
  if (spelling == "+" && left.is<List>() && right.is<List>()) {
    List both = *left.as<List>();
    both.insert(both.end(), right.as<List>()->begin(), right.as<List>()->end());
    return both;
  }
  if (!as_number(left) || !as_number(right)) unsupported(text("'", spelling, "' on values of such types"));
  return arithmetic(spelling, number_in(left), number_in(right));
}

Value apply_filter(std::string_view name, const Value& value, const List& arguments) {
  const std::size_t count = arguments.size();
  if (name == "trim") return call_method("strip", to_text(value), arguments);
  if (name == "upper" || name == "lower" || name == "capitalize" || name == "replace")
    return call_method(name, to_text(value), arguments);
  if (name == "default" && (count == 1 || count == 2))
    return value.is<Undefined>() || (count == 2 && is_true(arguments[1]) && !is_true(value)) ? arguments[0] : value;
  if (name == "join" && count <= 1) return joined(to_list(value), count == 1 ? to_text(arguments[0]) : Text());
  if ((name == "selectattr" || name == "rejectattr") && count >= 1) {
    List items = to_list(value);
    std::erase_if(items, [&](const Value& item) {
      const Value member = item_of(item, arguments[0]);
      const bool passes =
          count == 1 ? is_true(member)
                     : apply_test(text_in(arguments[1]).bytes(), member, List(arguments.begin() + 2, arguments.end()));
      return passes == (name == "rejectattr");
    });
    return items;
  }
  if (count == 0) {
    if (name == "length" && value.is<Text>())
      return Value(std::int64_t{std::ranges::count_if(value.as<Text>()->bytes(), starts_character)});
    if (name == "length") return Value(std::int64_t{std::ssize(to_list(value))});
    if (name == "first" || name == "last") return item_of(to_list(value), Value(std::int64_t{name == "last" ? -1 : 0}));
    if (name == "list") return to_list(value);
    if (name == "string") return to_text(value);
    if (name == "tojson" && value.is<Text>()) return json_string(*value.as<Text>());
  }
  unsupported(text("the filter '", name, "' in this way"));
}

bool apply_test(std::string_view name, const Value& value, const List& arguments) {
  if (name == "equalto" && arguments.size() == 1) return are_equal(value, arguments[0]);
  if (arguments.empty()) {
    if (name == "defined" || name == "undefined") return value.is<Undefined>() == (name == "undefined");
    if (name == "true" || name == "false") return value.is<bool>() && is_true(value) == (name == "true");
    if (name == "odd" || name == "even") return (number_in(value) % 2 == 0) == (name == "even");
    if (name == "none") return value.is<None>();
    if (name == "string") return value.is<Text>();
    if (name == "mapping") return value.is<Dict>();
    if (name == "number") return as_number(value).has_value();
    if (name == "iterable" || name == "sequence")
      return value.is<Text>() || value.is<List>() || value.is<Dict>() || value.is<Undefined>();
  }
  unsupported(text("the test '", name, "'"));
}

Value call_method(std::string_view name, const Value& object, const List& arguments) {
  const std::size_t count = arguments.size();
  if (const Text* const whole = object.as<Text>()) {
    if ((name == "strip" || name == "lstrip" || name == "rstrip") && count <= 1)
      return stripped(*whole, arguments, name != "rstrip", name != "lstrip");
    if ((name == "upper" || name == "lower" || name == "capitalize") && count == 0)
      return recased(*whole, name != "lower", name == "upper");
    if (name == "startswith" && count == 1) return Value(whole->bytes().starts_with(text_in(arguments[0]).bytes()));
    if (name == "endswith" && count == 1) return Value(whole->bytes().ends_with(text_in(arguments[0]).bytes()));
    if (name == "split" && count == 1) return split(*whole, text_in(arguments[0]).bytes());
    if (name == "replace" && count == 2)
      return joined(split(*whole, text_in(arguments[0]).bytes()), text_in(arguments[1]));
  } else if (const Dict* const members = object.as<Dict>()) {
    if (name == "items" && count == 0) return items_of(*members);
    if (name == "get" && (count == 1 || count == 2)) {
      const Value* const found = find(*members, text_in(arguments[0]).bytes());
      return found != nullptr ? *found : count == 2 ? arguments[1] : None();
    }
  }
  unsupported(text("the method '", name, "' in this way"));
}

Value call_function(std::string_view name, const List& arguments) {
  const std::size_t count = arguments.size();
  if (name == "raise_exception" && count == 1)
    fail<ValueError>("the template refuses the messages: ", without_controls(to_text(arguments[0]).bytes()));
  if (name == "strftime_now" && count == 1) return local_time(text_in(arguments[0]));
  if (name != "range" || count < 1 || count > 3) unsupported(text("the function '", name, "' in this way"));
  const std::int64_t stop = number_in(arguments[count > 1 ? 1 : 0]);
  const std::int64_t step = count == 3 ? number_in(arguments[2]) : 1;
  List numbers;
  for (std::int64_t i = count > 1 ? number_in(arguments[0]) : 0; step > 0 ? i < stop : i > stop; i += step) {
    if (std::ssize(numbers) == longest_range) unsupported("a range so long");
    numbers.emplace_back(i);
  }
  return numbers;
}

}  // namespace frit::llm::jinja
