// The opcodes are those of Python's `pickletools`.
#include "io/pickle.hpp"

#include <algorithm>
#include <bit>
#include <unordered_map>

namespace frit::io {
namespace {

constexpr std::size_t most_objects = 1 << 23;
constexpr std::size_t longest_global = 1024;

}  // namespace

class Pickle::Machine {
 public:
  Machine(std::vector<Object>& objects, std::string_view& bytes, const InputFile& file)
      : objects_(objects), bytes_(bytes), file_(file) {}

  Id run() {
    constexpr unsigned stop = '.';
    for (auto code = number(1); code != stop; code = number(1)) {
      if (!read_value(code) && !read_container(code) && !read_call(code) && !read_bookkeeping(code))
        file_.refuse("its pickle is damaged, or older than protocol 2: it has the opcode ", code);
    }
    return pop();
  }

 private:
  bool read_value(std::uint64_t code) {
    switch (code) {
      case 'N': stack_.push_back(none); break;
      case 0x88: push({.kind = Kind::Bool, .integer = 1}); break;                                       // NEWTRUE
      case 0x89: push({.kind = Kind::Bool}); break;                                                     // NEWFALSE
      case 'K': push({.kind = Kind::Integer, .integer = static_cast<std::int64_t>(number(1))}); break;  // BININT1
      case 'M': push({.kind = Kind::Integer, .integer = static_cast<std::int64_t>(number(2))}); break;  // BININT2
      case 'J': push_signed(4); break;                                                                  // BININT
      case 0x8a: push_signed(number(1)); break;                                                         // LONG1
      case 0x8b: push_signed(number(4)); break;                                                         // LONG4
      case 'G': push_float(); break;                                                                    // BINFLOAT
      case 'U':                                      // SHORT_BINSTRING
      case 0x8c: push_text(Kind::String, 1); break;  // SHORT_BINUNICODE
      case 'T':                                      // BINSTRING
      case 'X': push_text(Kind::String, 4); break;   // BINUNICODE
      case 0x8d: push_text(Kind::String, 8); break;  // BINUNICODE8
      case 'C': push_text(Kind::Bytes, 1); break;    // SHORT_BINBYTES
      case 'B': push_text(Kind::Bytes, 4); break;    // BINBYTES
      case 0x8e:                                     // BINBYTES8
      case 0x96: push_text(Kind::Bytes, 8); break;   // BYTEARRAY8
      default: return false;
    }
    return true;
  }

  bool read_container(std::uint64_t code) {
    switch (code) {
      case ')': push({.kind = Kind::Tuple}); break;
      case ']': push({.kind = Kind::List}); break;
      case '}': push({.kind = Kind::Dict}); break;
      case 0x8f: push({.kind = Kind::Set}); break;  // EMPTY_SET
      case 0x85:                                    // TUPLE1
      case 0x86:
      case 0x87: push({.kind = Kind::Tuple, .items = pop_last(code - 0x84)}); break;
      case 't': push({.kind = Kind::Tuple, .items = pop_to_mark()}); break;
      case 0x91: push({.kind = Kind::Set, .items = pop_to_mark()}); break;  // FROZENSET
      case 'a': append(pop_last(1)); break;
      case 0x90:                               // ADDITEMS
      case 'e': append(pop_to_mark()); break;  // APPENDS
      case 's': set_items(pop_last(2)); break;
      case 'u': set_items(pop_to_mark()); break;  // SETITEMS
      default: return false;
    }
    return true;
  }

  bool read_call(std::uint64_t code) {
    switch (code) {
      case 'c': {  // GLOBAL
        const std::string_view module = line();
        push_global(module, line());
        break;
      }
      case 0x93: {  // STACK_GLOBAL
        const std::vector<Id> names = pop_last(2);
        push_global(objects_[names[0]].text, objects_[names[1]].text);
        break;
      }
      case 'R':     // REDUCE
      case 0x81:    // NEWOBJ
      case 0x92: {  // NEWOBJ_EX, whose keywords count as state
        const std::vector<Id> parts = pop_last(code == 0x92 ? 3 : 2);
        push({.kind = Kind::Call, .callee = parts[0], .arguments = parts[1], .state = code == 0x92 ? parts[2] : none});
        break;
      }
      case 'b': {  // BUILD
        const Id state = pop();
        top(Kind::Call).state = state;
        break;
      }
      case 'Q': push({.kind = Kind::Persistent, .arguments = pop()}); break;  // BINPERSID
      default: return false;
    }
    return true;
  }

  bool read_bookkeeping(std::uint64_t code) {
    switch (code) {
      case 0x80: take(1); break;  // PROTO
      case 0x95: take(8); break;  // FRAME
      case '(': marks_.push_back(stack_.size()); break;
      case '0': pop(); break;
      case '1': pop_to_mark(); break;
      case 'q': remember(number(1)); break;      // BINPUT
      case 'r': remember(number(4)); break;      // LONG_BINPUT
      case 0x94: remember(memo_.size()); break;  // MEMOIZE
      case 'h': recall(number(1)); break;        // BINGET
      case 'j': recall(number(4)); break;        // LONG_BINGET
      default: return false;
    }
    return true;
  }

  void require(bool holds) const {
    if (!holds) file_.refuse("its pickle is damaged");
  }

  std::string_view take(std::uint64_t count) {
    if (count > bytes_.size()) file_.refuse("its pickle ends too early; the file may be truncated");
    const std::string_view taken = bytes_.substr(0, count);
    bytes_.remove_prefix(count);
    return taken;
  }

  std::uint64_t number(std::size_t bytes) {
    std::uint64_t value = 0;
    take(bytes).copy(reinterpret_cast<char*>(&value), bytes);
    return value;
  }

  std::string_view line() {
    const std::string_view words = take(bytes_.find('\n'));
    take(1);
    return words;
  }

  void push(Object object) {
    if (objects_.size() == most_objects) file_.refuse("it holds more than ", most_objects, " Python objects");
    stack_.push_back(static_cast<Id>(objects_.size()));
    objects_.push_back(std::move(object));
  }

  void push_text(Kind kind, std::size_t length_bytes) {
    push({.kind = kind, .text = std::string(take(number(length_bytes)))});
  }

  void push_signed(std::uint64_t bytes) {
    if (bytes > 8) return push({.kind = Kind::HugeInteger, .text = std::string(take(bytes))});
    const std::uint64_t unused = 64 - 8 * bytes;
    push({.kind = Kind::Integer,
          .integer = bytes == 0 ? 0 : static_cast<std::int64_t>(number(bytes) << unused) >> unused});
  }

  void push_float() {
    std::uint64_t bits = 0;
    for (const unsigned char byte : take(8)) bits = bits << 8 | byte;
    push({.kind = Kind::Float, .real = std::bit_cast<double>(bits)});
  }

  void push_global(std::string_view module, std::string_view name) {
    require(module.size() + name.size() <= longest_global);
    push({.kind = Kind::Global, .text = text(module, ".", name)});
  }

  std::vector<Id> pop_last(std::size_t count) {
    require(stack_.size() >= count + (marks_.empty() ? 0 : marks_.back()));
    std::vector<Id> last(stack_.end() - static_cast<std::ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return last;
  }

  Id pop() { return pop_last(1)[0]; }

  std::vector<Id> pop_to_mark() {
    require(!marks_.empty());
    std::vector<Id> marked = pop_last(stack_.size() - marks_.back());
    marks_.pop_back();
    return marked;
  }

  // A call's result may be any container.
  Object& top(Kind kind) {
    require(!stack_.empty());
    Object& object = objects_[stack_.back()];
    require(object.kind == kind || object.kind == Kind::Call || (kind == Kind::List && object.kind == Kind::Set));
    return object;
  }

  void append(const std::vector<Id>& more) { std::ranges::copy(more, std::back_inserter(top(Kind::List).items)); }

  void set_items(const std::vector<Id>& more) {
    require(more.size() % 2 == 0);
    std::ranges::copy(more, std::back_inserter(top(Kind::Dict).entries));
  }

  void remember(std::uint64_t slot) {
    require(!stack_.empty() && slot < most_objects);
    memo_[slot] = stack_.back();
  }

  void recall(std::uint64_t slot) {
    const auto found = memo_.find(slot);
    require(found != memo_.end());
    stack_.push_back(found->second);
  }

  std::vector<Object>& objects_;
  std::string_view& bytes_;
  const InputFile& file_;
  std::vector<Id> stack_;
  std::vector<std::size_t> marks_;
  std::unordered_map<std::uint64_t, Id> memo_;
};

Pickle::Pickle(std::string_view& bytes, const InputFile& file) {
  const std::size_t before = bytes.size();
  root_ = Machine(objects_, bytes, file).run();
  size_ = before - bytes.size();
}

}  // namespace frit::io
