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
using List = std::vector<Value>;
using Dict = std::vector<std::pair<std::string, Value>>;
struct Undefined {};
struct None {};
struct Function {
  std::string_view name;
};
// What `namespace()` returns. The rendering owns its members, so cycles leak nothing.
struct Namespace {
  Dict* members;
};

class Value {
 public:
  Value() = default;
  Value(None none) : held_(none) {}
  explicit Value(bool truth) : held_(truth) {}
  explicit Value(std::int64_t number) : held_(number) {}
  Value(Function function) : held_(function) {}
  Value(Namespace space) : held_(space) {}
  Value(Text text);
  Value(List items);
  Value(Dict members);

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

 private:
  void count(const Value& item);

  std::variant<Undefined, None, bool, std::int64_t, Function, Namespace, std::shared_ptr<const Text>,
               std::shared_ptr<const List>, std::shared_ptr<const Dict>>
      held_;
  std::int64_t weight_ = 1;
  int depth_ = 0;
};

struct Node;

class Template {
 public:
  explicit Template(std::string_view source);
  [[nodiscard]] Text render(Dict variables) const;

 private:
  std::shared_ptr<const Node> root_;
};

}  // namespace frit::llm::jinja
