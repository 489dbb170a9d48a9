#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backends/codegen/glsl/tokens.hpp"

// WGSL's types and values, as GLSL spells them.
namespace frit::codegen::glsl {

// An abstract number is a literal without a suffix, which takes the type of what it meets.
enum class Element : std::uint8_t { None, Bool, I32, U32, U64, F32, F64, AbstractInt, AbstractFloat };

struct Structure;

struct Type {
  Element element = Element::None;
  int lanes = 1;                           // Of a vector, or of a matrix's column.
  int columns = 0;                         // Of a matrix.
  const Structure* structure = nullptr;    // In place of the above.
  std::vector<std::int64_t> lengths = {};  // Of nested arrays of all that, from the outermost.

  [[nodiscard]] bool is_plain() const { return element != Element::None && structure == nullptr && lengths.empty(); }
  [[nodiscard]] bool is_scalar() const { return is_plain() && lanes == 1; }
  [[nodiscard]] bool is_abstract() const { return element >= Element::AbstractInt; }
  [[nodiscard]] bool is_float() const {
    return element == Element::F32 || element == Element::F64 || element == Element::AbstractFloat;
  }
  [[nodiscard]] Type with(Element other) const { return {other, lanes, columns, structure, lengths}; }
  // With int32 or float32 in place of an abstract number.
  [[nodiscard]] Type concrete() const { return is_abstract() ? with(is_float() ? Element::F32 : Element::I32) : *this; }
  friend bool operator==(const Type&, const Type&) = default;
};

// Without fields, it is a cooperative matrix: GLSL's own type, whose elements a thread can index.
struct Structure {
  std::string name;  // In GLSL.
  std::vector<std::pair<std::string_view, Type>> fields;
};

struct Value {
  std::string text;
  Type type;
  // Of an integer or an abstract float that is known while compiling.
  std::optional<std::int64_t> integer = {};
  std::optional<double> real = {};
};

// A name of the source with a prefix, since GLSL reserves many that WGSL does not.
std::string identifier(std::string_view name);
std::string spelled(const Type& type);
// As WGSL spells it, for messages.
std::string described(const Type& type);
std::string zero_of(const Type& type);

// `at` is where an error is reported.
Value parse_number(std::string_view digits, const Cursor& at);
// Wraps around to the width of `element`.
Value integer_constant(std::int64_t value, Element element);
Value real_constant(double value, Element element);
// What WGSL converts by itself, and positions between their two widths.
Value converted(const Value& value, const Type& type, const Cursor& at);
// The element to which both convert.
Element common_element(Element a, Element b, const Cursor& at);

}  // namespace frit::codegen::glsl
