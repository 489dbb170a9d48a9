#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

// The part of the Jinja language that chat templates use, with the settings that transformers gives it. Whatever lies
// outside that part raises `ValueError`, so a result is never a guess.
namespace frit::llm::jinja {

// UTF-8 that knows which of its bytes are foreign: they come from a message, not from the template.
class Text {
 public:
  Text() = default;
  explicit Text(std::string_view bytes, bool is_foreign = false)
      : bytes_(bytes), marks_(bytes.size(), static_cast<char>(is_foreign)) {}

  [[nodiscard]] const std::string& bytes() const { return bytes_; }
  [[nodiscard]] std::size_t size() const { return bytes_.size(); }
  [[nodiscard]] bool has_foreign(std::size_t start = 0, std::size_t count = std::string::npos) const {
    return std::string_view(marks_).substr(start, count).find(char{1}) != std::string::npos;
  }
  [[nodiscard]] Text part(std::size_t start, std::size_t count = std::string::npos) const {
    Text part;
    part.bytes_ = bytes_.substr(start, count);
    part.marks_ = marks_.substr(start, count);
    return part;
  }
  void append(std::string_view bytes, bool is_foreign = false) {
    bytes_ += bytes;
    marks_.append(bytes.size(), static_cast<char>(is_foreign));
  }
  Text& operator+=(const Text& other) {
    bytes_ += other.bytes_;
    marks_ += other.marks_;
    return *this;
  }

 private:
  std::string bytes_;
  std::string marks_;
};

class Value;
struct Node;
using List = std::vector<Value>;
using Dict = std::vector<std::pair<std::string, Value>>;
struct Undefined {};
struct None {};
struct Real {
  double value;
  std::shared_ptr<const std::string> digits = {};  // Of an integer in JSON that is too large for 64 bits.
};
// A global function, or a method with its object.
struct Function {
  std::string_view name;
  std::shared_ptr<const Value> object = {};
};
// It sees the variables of the scope in which it was defined.
struct Macro {
  const Node* definition;
  std::size_t scope;
  std::int64_t scope_serial;
};
// What `namespace()` returns. The rendering owns its members, so cycles leak nothing.
struct Namespace {
  Dict* members;
};

// The Python types that share a representation here, but behave differently.
enum class Flavor : std::uint8_t {
  Plain,
  Markup,  // A string that escapes the HTML in what is added to it.
  Tuple,
  Range,
  View,         // A dict's keys, values or items.
  Generator,    // What `map` and `select` give: it is always true, has no length, and can be read once.
  ForeignKeys,  // A dict with keys from a message.
  Loop,         // The variable `loop`, which has attributes, but is no dict.
};

class Value {
 public:
  Value() = default;
  Value(None none) : held_(none) {}
  explicit Value(bool truth) : held_(truth) {}
  explicit Value(std::int64_t number) : held_(number) {}
  Value(Real number) : held_(std::move(number)) {}
  Value(Macro macro) : held_(macro) {}
  Value(Namespace space) : held_(space) {}
  Value(Function function);
  Value(Text text, Flavor flavor = Flavor::Plain);
  Value(List items, Flavor flavor = Flavor::Plain);
  Value(Dict members, Flavor flavor = Flavor::Plain);

  // Null if it holds another type.
  template <class T>
  [[nodiscard]] const T* as() const {
    if constexpr (std::is_same_v<T, Text> || std::is_same_v<T, List> || std::is_same_v<T, Dict>) {
      const auto* const shared = std::get_if<std::shared_ptr<const T>>(&held_);
      return shared != nullptr ? shared->get() : nullptr;
    } else {
      return std::get_if<T>(&held_);
    }
  }
  template <class T>
  [[nodiscard]] bool is() const {
    return as<T>() != nullptr;
  }
  // Its bytes and items at all levels, which bounds the work of any one operation on it.
  [[nodiscard]] std::int64_t weight() const { return weight_; }
  [[nodiscard]] Flavor flavor() const { return flavor_; }
  // Whether it is a generator that has been read. It is one afterwards.
  [[nodiscard]] bool use_up() const { return is_used_up_ && std::exchange(*is_used_up_, true); }

 private:
  void count(const Value& item);

  std::variant<Undefined, None, bool, std::int64_t, Real, Function, Macro, Namespace, std::shared_ptr<const Text>,
               std::shared_ptr<const List>, std::shared_ptr<const Dict>>
      held_;
  std::int64_t weight_ = 1;
  std::shared_ptr<bool> is_used_up_;
  int depth_ = 0;
  Flavor flavor_ = Flavor::Plain;
};

const Value* find(const Dict& members, std::string_view name);
void assign(Dict& members, std::string_view name, Value value);

// All of its text is foreign. `what` names it in errors.
Value from_json(std::string_view what, std::string_view json);
// As Python's `json.dumps` writes it, with characters beyond ASCII as they are.
Text to_json(const Value& value);

class Template {
 public:
  explicit Template(std::string_view source);
  [[nodiscard]] Text render(Dict variables) const;

 private:
  std::shared_ptr<const Node> root_;
};

}  // namespace frit::llm::jinja
