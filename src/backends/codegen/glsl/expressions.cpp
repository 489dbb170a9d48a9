#include <array>

#include "backends/codegen/glsl/operators.hpp"
#include "backends/codegen/glsl/translator.hpp"

namespace frit::codegen::glsl {
namespace {

constexpr int sum_precedence = 8;

// 0 for what is no binary operator.
int precedence_of(std::string_view op) {
  constexpr auto table = std::to_array<std::pair<std::string_view, int>>({{"*", 9},
                                                                          {"/", 9},
                                                                          {"%", 9},
                                                                          {"+", sum_precedence},
                                                                          {"-", sum_precedence},
                                                                          {"<<", 7},
                                                                          {">>", 7},
                                                                          {"<", 6},
                                                                          {">", 6},
                                                                          {"<=", 6},
                                                                          {">=", 6},
                                                                          {"==", 6},
                                                                          {"!=", 6},
                                                                          {"&", 5},
                                                                          {"^", 4},
                                                                          {"|", 3},
                                                                          {"&&", 2},
                                                                          {"||", 1}});
  for (const auto& [symbol, precedence] : table) {
    if (symbol == op) return precedence;
  }
  return 0;
}

}  // namespace

Value Translator::expression(int least_precedence) {
  Value left = operand();
  while (precedence_of(at().peek()) >= least_precedence) {
    const std::string_view op = at().take();
    const Value right = expression(precedence_of(op) + 1);
    left = binary(op, left, right, is_guarded_, at());
  }
  return left;
}

Value Translator::operand() {
  const Nesting nesting(*this);
  for (const std::string_view op : {"-", "!", "~", "&", "*"}) {
    if (at().accept(op)) return unary(op, operand(), at());
  }
  Value value = primary();
  while (at().peek() == "." || at().peek() == "[") {
    if (at().take() == ".") {
      value = member(value, at().name(), at());
    } else {
      value = indexed(value, expression(), is_guarded_, at());
      at().expect("]");
    }
  }
  return value;
}

Value Translator::primary() {
  if (at().accept("(")) {
    Value inner = expression();
    at().expect(")");
    return inner;
  }
  const Cursor start = at();
  if (start.token().kind == Token::Kind::Number) return parse_number(at().take(), start);
  const std::string_view name = at().name();
  if (name == "true" || name == "false") return {std::string(name), {Element::Bool}};
  if (name == "bitcast") {
    at().expect("<");
    const Type target = type();
    at().close_angle();
    return bitcast(target, primary(), start);
  }
  if (const std::optional<Type> named = type_named(name)) return construct(*named, arguments(), start);
  const Symbol* const symbol = find(name);
  if (symbol != nullptr && symbol->kind == Symbol::Kind::Value) return symbol->value;
  if (symbol == nullptr) {
    std::optional<Value> result = at().peek() == "(" ? call_builtin(name, arguments(), start) : std::nullopt;
    if (!result) start.refuse("'", name, "' is not declared");
    return std::move(*result);
  }
  const std::vector<Value> given = arguments();
  if (given.size() != symbol->parameters.size()) start.refuse(name, " takes ", symbol->parameters.size(), " arguments");
  std::string list;
  for (std::size_t i = 0; i < given.size(); ++i)
    append_item(list, converted(given[i], symbol->parameters[i], start).text);
  return {text(symbol->value.text, "(", list, ")"), symbol->value.type};
}

std::vector<Value> Translator::arguments() {
  std::vector<Value> list;
  at().expect("(");
  while (!at().accept(")")) {
    list.push_back(expression());
    if (at().peek() != ")") at().expect(",");
  }
  return list;
}

std::int64_t Translator::array_length() {
  constexpr std::int64_t longest = 1 << 16;
  const std::int64_t length = expression(sum_precedence).integer.value_or(0);
  if (length < 1 || length > longest) at().refuse("an array's length must be a constant from 1 to ", longest);
  return length;
}

}  // namespace frit::codegen::glsl
