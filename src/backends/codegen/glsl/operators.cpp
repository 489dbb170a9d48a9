#include "backends/codegen/glsl/operators.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace frit::codegen::glsl {
namespace {

using enum Element;

Value with_element(const Value& value, Element element, const Cursor& at) {
  return converted(value, value.type.with(element), at);
}

std::optional<std::int64_t> fold_integers(std::string_view op, std::int64_t a, std::int64_t b) {
  const auto x = static_cast<std::uint64_t>(a);
  const auto y = static_cast<std::uint64_t>(b);
  if (op == "+") return x + y;
  if (op == "-") return x - y;
  if (op == "*") return x * y;
  if (op == "&") return x & y;
  if (op == "|") return x | y;
  if (op == "^") return x ^ y;
  if (op == "/" && b > 0) return a / b;
  if (op == "%" && b > 0) return a % b;
  if (op == "<<" && y < 64) return x << y;
  if (op == ">>" && y < 64) return a >> y;
  return std::nullopt;
}

std::optional<Value> folded(std::string_view op, const Value& a, const Value& b) {
  if (a.integer && b.integer && a.type.element != Bool) {
    if (const auto result = fold_integers(op, *a.integer, *b.integer)) return integer_constant(*result, a.type.element);
  }
  const std::size_t which = std::string_view("+-*/").find(op);
  if (!a.real || !b.real || which == std::string_view::npos) return std::nullopt;
  const double x = *a.real;
  const double y = *b.real;
  return real_constant(std::array{x + y, x - y, x * y, x / y}[which], AbstractFloat);
}

Value shift(std::string_view op, const Value& left, const Value& right, bool is_guarded, const Cursor& at) {
  const Value count = with_element(right, U32, at);
  if (std::optional<Value> known = folded(op, left, count)) return *known;
  const Value bits = converted(left, left.type.concrete(), at);
  return {text("(", bits.text, " ", op, " (", count.text, is_guarded ? " & 31u))" : "))"), bits.type};
}

std::optional<Value> comparison(std::string_view op, const Value& a, const Value& b) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 6> functions{{{"==", "equal"},
                                                                                    {"!=", "notEqual"},
                                                                                    {"<", "lessThan"},
                                                                                    {"<=", "lessThanEqual"},
                                                                                    {">", "greaterThan"},
                                                                                    {">=", "greaterThanEqual"}}};
  for (const auto& [symbol, function] : functions) {
    if (symbol != op) continue;
    if (a.integer && b.integer && a.type.element != U64) {
      const char relation = *a.integer < *b.integer ? '<' : *a.integer > *b.integer ? '>' : '=';
      const bool holds = op == "!=" ? relation != '=' : op.find(relation) != std::string_view::npos;
      return Value{holds ? "true" : "false", {Bool}, holds};
    }
    return Value{a.type.lanes == 1 ? text("(", a.text, " ", op, " ", b.text, ")")
                                   : text(function, "(", a.text, ", ", b.text, ")"),
                 a.type.with(Bool)};
  }
  return std::nullopt;
}

Type arithmetic_type(std::string_view op, const Type& a, const Type& b) {
  if (op != "*" || a.lanes == 1 || b.lanes == 1 || a.columns + b.columns == 0) return a.lanes >= b.lanes ? a : b;
  return a.columns == 0 ? Type{a.element, b.columns} : Type{a.element, a.lanes, b.columns};
}

}  // namespace

Value binary(std::string_view op, const Value& left, const Value& right, bool is_guarded, const Cursor& at) {
  if (!left.type.is_plain() || !right.type.is_plain()) at.refuse("'", op, "' needs numbers or vectors");
  if (op == "<<" || op == ">>") return shift(op, left, right, is_guarded, at);
  const Element element = common_element(left.type.element, right.type.element, at);
  const Value a = with_element(left, element, at);
  const Value b = with_element(right, element, at);
  if (std::optional<Value> known = folded(op, a, b)) return *known;
  if (std::optional<Value> compared = comparison(op, a, b)) return *compared;
  const Type type = arithmetic_type(op, a.type, b.type);
  const std::string name = spelled(type);
  // Both sides are evaluated, which GLSL's && and || would not do.
  if (element == Bool && op == "&") return {text("mix(", name, "(false), ", b.text, ", ", a.text, ")"), type};
  if (element == Bool && op == "|") return {text("mix(", b.text, ", ", name, "(true), ", a.text, ")"), type};
  const bool is_plain = !is_guarded && (element == U32 || element == U64);
  if ((op == "%" && !is_plain) || (op == "/" && is_guarded && !type.is_float()))
    return {text(op == "%" ? "remainder(" : "quotient(", name, "(", a.text, "), ", name, "(", b.text, "))"), type};
  return {text("(", a.text, " ", op, " ", b.text, ")"), type};
}

Value unary(std::string_view op, const Value& operand, const Cursor& at) {
  if (op == "&" || op == "*") return operand;  // A pointer is spelled as what it points to.
  if (!operand.type.is_plain()) at.refuse("'", op, "' needs a number or a vector");
  if (operand.integer && op != "!") {
    const auto bits = static_cast<std::uint64_t>(*operand.integer);
    return integer_constant(static_cast<std::int64_t>(op == "-" ? 0 - bits : ~bits), operand.type.element);
  }
  if (operand.real && op == "-") return real_constant(-*operand.real, AbstractFloat);
  return {text("(", op == "!" && operand.type.lanes > 1 ? "not" : op, "(", operand.text, "))"), operand.type};
}

Value indexed(const Value& whole, const Value& index, bool is_guarded, const Cursor& at) {
  Type type = whole.type;
  std::int64_t length = 0;
  if (!type.lengths.empty()) {
    length = type.lengths[0];
    type.lengths.erase(type.lengths.begin());
  } else if (type.structure != nullptr && type.structure->fields.empty()) {
    type = {F32};
  } else if (type.lanes > 1) {
    length = type.columns > 0 ? std::exchange(type.columns, 0) : std::exchange(type.lanes, 1);
  } else {
    at.refuse("a value of type ", described(type), " has no elements");
  }
  if (!index.type.is_scalar() || index.type.is_float()) at.refuse("an index must be an integer");
  const std::string place = index.type.element == U64 ? text("uint(", index.text, ")") : index.text;
  return {text(whole.text, "[",
               is_guarded && !index.integer ? text("min(uint(", place, "), ", length - 1, "u)") : place, "]"),
          type};
}

Value member(const Value& whole, std::string_view name, const Cursor& at) {
  if (whole.type.is_plain() && whole.type.lanes > 1 && name.size() <= 4)
    return {text(whole.text, ".", name), {whole.type.element, static_cast<int>(name.size())}};
  if (whole.type.structure != nullptr) {
    for (const auto& [field, type] : whole.type.structure->fields) {
      if (field == name) return {text(whole.text, ".", identifier(name)), type};
    }
  }
  at.refuse("there is no member '", name, "'");
}

Value construct(Type type, std::span<const Value> arguments, const Cursor& at) {
  if (type.element == None && type.structure == nullptr) {
    type.element = AbstractInt;
    for (const Value& argument : arguments) type.element = common_element(type.element, argument.type.element, at);
    if (type.columns > 0 && type.is_abstract()) type.element = F32;
    if (!type.lengths.empty() && !arguments.empty()) {
      type = arguments[0].type.with(type.element);
      type.lengths.insert(type.lengths.begin(), std::ssize(arguments));
    }
  }
  if (arguments.empty()) return {zero_of(type), type};
  const Value& first = arguments[0];
  if (type.is_scalar()) {
    if (arguments.size() > 1 || !first.type.is_scalar()) at.refuse("a scalar is made of one scalar");
    if (first.type == type || (type.is_float() && first.type.is_abstract())) return converted(first, type, at);
    if (first.integer && !type.is_float() && type.element != Bool)
      return integer_constant(*first.integer, type.element);
  }
  std::string items;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    Type wanted = arguments[i].type;
    if (!type.lengths.empty()) {
      wanted = type;
      wanted.lengths.erase(wanted.lengths.begin());
    } else if (type.structure != nullptr && i < type.structure->fields.size()) {
      wanted = type.structure->fields[i].second;
    } else if (type.is_plain() && type.lanes > 1 && (wanted.lanes == 1 || arguments.size() > 1)) {
      wanted.element = type.element;
    }
    append_item(items, converted(arguments[i], wanted, at).text);
  }
  // WGSL saturates. These are the largest floats that fit.
  if (arguments.size() == 1 && type.is_plain() && first.type.element == F32 &&
      (type.element == I32 || type.element == U32))
    items = text("clamp(", items, type.element == I32 ? ", -2147483648.0, 2147483520.0)" : ", 0.0, 4294967040.0)");
  return {text(spelled(type), "(", items, ")"), type};
}

Value bitcast(const Type& type, const Value& operand, const Cursor& at) {
  Value from = with_element(
      operand,
      operand.type.element == AbstractInt && operand.integer > INT32_MAX ? U32 : operand.type.concrete().element, at);
  const auto words = [](const Type& of) { return of.element == F64 ? 2 * of.lanes : of.lanes; };
  if (!type.is_plain() || !from.type.is_plain() || words(type) != words(from.type))
    at.refuse("bitcast needs types of one size");
  if (from.type == type) return from;
  const auto through = [&](Element element, const char* for_float, const char* for_double, const std::string& inner) {
    if (element == F32 || element == F64) return text(element == F32 ? for_float : for_double, "(", inner, ")");
    return inner;
  };
  const std::string bits = text(spelled({U32, words(type)}), "(",
                                through(from.type.element, "floatBitsToUint", "unpackDouble2x32", from.text), ")");
  return {text(spelled(type), "(", through(type.element, "uintBitsToFloat", "packDouble2x32", bits), ")"), type};
}

}  // namespace frit::codegen::glsl
