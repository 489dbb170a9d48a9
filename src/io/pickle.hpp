#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "io/file.hpp"

namespace frit::io {

// A pickle of protocol 2 to 5, as data. Nothing is called: a call is kept as what would be called, and its arguments.
class Pickle {
 public:
  using Id = std::uint32_t;
  static constexpr Id none = 0;

  enum class Kind : std::uint8_t {
    None,
    Bool,
    Integer,
    HugeInteger,  // It does not fit 64 bits.
    Float,
    String,  // Python 2's may be any bytes.
    Bytes,
    Tuple,
    List,
    Set,
    Dict,
    Global,  // Its text is "module.name".
    Call,
    Persistent,  // Its `arguments` are an id that the pickle's writer knows.
  };

  // Objects may refer to each other in circles.
  struct Object {
    Kind kind = Kind::None;
    std::int64_t integer = 0;
    double real = 0;
    std::string text = {};
    std::vector<Id> items = {};    // Of a tuple, a list or a set, or appended to a call's result.
    std::vector<Id> entries = {};  // Keys and values in turn, of a dict or set in a call's result.
    Id callee = none;
    Id arguments = none;
    Id state = none;
  };

  // Takes one pickle from the front of `bytes`. `file` refuses a damaged one.
  Pickle(std::string_view& bytes, const InputFile& file);

  [[nodiscard]] const Object& root() const { return objects_[root_]; }
  [[nodiscard]] const Object& operator[](Id id) const { return objects_[id]; }
  [[nodiscard]] const std::vector<Object>& objects() const { return objects_; }
  // In bytes.
  [[nodiscard]] std::size_t size() const { return size_; }

 private:
  class Machine;

  std::vector<Object> objects_{1};
  Id root_ = none;
  std::size_t size_ = 0;
};

}  // namespace frit::io
