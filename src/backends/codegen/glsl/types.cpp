#include "backends/codegen/glsl/types.hpp"

#include <array>
#include <charconv>
#include <cmath>
#include <ranges>

namespace frit::codegen::glsl {
namespace {

struct Spelling {
  std::string_view scalar, prefix, wgsl;
};

constexpr std::array<Spelling, 9> spellings{{{"void", "", "nothing"},
                                             {"bool", "b", "bool"},
                                             {"int", "i", "i32"},
                                             {"uint", "u", "u32"},
                                             {"uint64_t", "u64", "u64"},
                                             {"float", "", "f32"},
                                             {"double", "d", "f64"},
                                             {"int", "i", "integer"},
                                             {"float", "", "float"}}};

bool converts(Element from, Element to) {
  using enum Element;
  if (from == AbstractInt) return to > Bool;
  if (from == AbstractFloat) return to == F32 || to == F64 || to == AbstractFloat;
  return from == to || (from == U32 && to == U64);
}

}  // namespace

std::string identifier(std::string_view name) {
  std::string out = "w_";
  for (const char c : name) (c & 0x80) != 0 ? out += text("X", c & 0x7f) : out += c;
  return out;
}

std::string spelled(const Type& type) {
  const auto [scalar, prefix, _] = spellings[static_cast<std::size_t>(type.element)];
  std::string out(scalar);
  if (type.structure != nullptr) {
    out = type.structure->name;
  } else if (type.columns > 0) {
    out = text(prefix, "mat", type.columns, "x", type.lanes);
  } else if (type.lanes > 1) {
    out = text(prefix, "vec", type.lanes);
  }
  for (const std::int64_t length : type.lengths) out += text("[", length, "]");
  return out;
}

std::string described(const Type& type) {
  std::string out(spellings[static_cast<std::size_t>(type.element)].wgsl);
  if (type.structure != nullptr) {
    out = "struct";
  } else if (type.lanes > 1) {
    out = text(type.columns > 0 ? text("mat", type.columns, "x") : "vec", type.lanes, "<", out, ">");
  }
  for (const std::int64_t length : std::views::reverse(type.lengths)) out = text("array<", out, ", ", length, ">");
  return out;
}

std::string zero_of(const Type& type) {
  std::string items;
  if (!type.lengths.empty()) {
    Type inner = type;
    inner.lengths.erase(inner.lengths.begin());
    const std::string item = zero_of(inner);
    for (std::int64_t i = 0; i < type.lengths[0]; ++i) append_item(items, item);
  } else if (type.structure != nullptr) {
    for (const auto& field : type.structure->fields) append_item(items, zero_of(field.second));
  }
  return text(spelled(type), "(", items.empty() ? "0" : items, ")");
}

Value parse_number(std::string_view digits, const Cursor& at) {
  const std::string_view whole = digits;
  const bool is_hex = digits.starts_with("0x") || digits.starts_with("0X");
  if (is_hex) digits.remove_prefix(2);
  const bool has_exponent = digits.find_first_of(is_hex ? "pP" : "eE") != std::string_view::npos;
  const bool is_float32 = digits.ends_with('f') && (!is_hex || has_exponent);
  Element element =
      has_exponent || digits.find('.') != std::string_view::npos ? Element::AbstractFloat : Element::AbstractInt;
  if (is_float32 || digits.ends_with('u') || digits.ends_with('i')) {
    element = is_float32 ? Element::F32 : digits.ends_with('u') ? Element::U32 : Element::I32;
    digits.remove_suffix(1);
  }
  const char* const begin = digits.data();
  const char* const end = begin + digits.size();
  std::int64_t integer = 0;
  double real = 0;
  const bool is_real = Type{element}.is_float();
  const auto [stop, error] =
      is_real ? std::from_chars(begin, end, real, is_hex ? std::chars_format::hex : std::chars_format::general)
              : std::from_chars(begin, end, integer, is_hex ? 16 : 10);
  if (error != std::errc() || stop != end) at.refuse("'", whole, "' is not a number");
  return converted(
      is_real ? real_constant(real, Element::AbstractFloat) : integer_constant(integer, Element::AbstractInt),
      {element}, at);
}

Value integer_constant(std::int64_t value, Element element) {
  if (element == Element::U64) return {text(static_cast<std::uint64_t>(value), "ul"), {element}, value};
  const auto bits = static_cast<std::uint32_t>(value);
  if (element == Element::U32) return {text(bits, "u"), {element}, bits};
  const auto narrow = static_cast<std::int32_t>(bits);
  return {narrow < 0 ? text("int(", bits, "u)") : text(narrow), {element}, element == Element::I32 ? narrow : value};
}

Value real_constant(double value, Element element) {
  std::string digits = element == Element::F64 ? text(value) : text(static_cast<float>(value));
  if (digits.find_first_of(".e") == std::string::npos) digits += ".0";
  return {text("(", digits, element == Element::F64 ? "lf)" : ")"),
          {element},
          {},
          element == Element::AbstractFloat ? std::optional(value) : std::nullopt};
}

Value converted(const Value& value, const Type& type, const Cursor& at) {
  if (value.type == type) return value;
  const Element from = value.type.element;
  const bool narrows_position = from == Element::U64 && type.element == Element::U32;
  if (value.type.with(type.element) != type || (!converts(from, type.element) && !narrows_position))
    at.refuse("a value of type ", described(value.type), " stands where ", described(type), " is needed");
  if (!value.integer && !value.real) return {text(spelled(type), "(", value.text, ")"), type};
  if (type.is_float()) {
    const double real = value.real ? *value.real : static_cast<double>(value.integer.value_or(0));
    if (!std::isfinite(type.element == Element::F32 ? static_cast<float>(real) : real))
      at.refuse(real, " is out of range");
    return real_constant(real, type.element);
  }
  Value result = integer_constant(value.integer.value_or(0), type.element);
  if (from == Element::AbstractInt && result.integer != value.integer)
    at.refuse(value.integer.value_or(0), " is out of range for ", described(type));
  return result;
}

Element common_element(Element a, Element b, const Cursor& at) {
  if (converts(a, b)) return b;
  if (!converts(b, a)) at.refuse("values of types ", described({a}), " and ", described({b}), " cannot be combined");
  return a;
}

}  // namespace frit::codegen::glsl
