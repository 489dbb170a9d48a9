#include "backends/codegen/glsl/operators.hpp"
#include "backends/codegen/glsl/translator.hpp"

namespace frit::codegen::glsl {

std::string Translator::block() {
  std::string code = "{\n";
  at().expect("{");
  frame_.scopes.emplace_back();
  while (!at().accept("}")) code += statement();
  frame_.scopes.pop_back();
  return code + "}\n";
}

std::string Translator::statement() {
  const Nesting nesting(*this);
  if (skip_attributes(at(), "unroll")) return unrolled_for();
  if (at().peek() == "{") return block();
  if (at().accept("if")) return if_statement();
  if (at().accept("for")) return for_statement();
  if (at().accept("switch")) return switch_statement();
  if (at().peek() == "loop" || at().peek() == "while") return loop_statement();
  std::string code;
  if (at().accept("return")) {
    code = at().peek() == ";" ? "return" : "return " + converted(expression(), frame_.result, at()).text;
  } else if (at().accept("break")) {
    code = at().accept("if") ? text("if (", condition(), ") break") : "break";
  } else if (at().accept("continue")) {
    code = "continue";
    frame_.has_continue = true;
  } else {
    code = simple_statement();
  }
  at().expect(";");
  return code + ";\n";
}

// What a `for` can start or go on with, without its semicolon.
std::string Translator::simple_statement() {
  if (at().peek() == ";" || at().peek() == ")") return "";
  if (at().peek() == "let" || at().peek() == "var" || at().peek() == "const") {
    const std::string_view keyword = at().take();
    const std::string_view name = at().name();
    std::string code;
    Symbol symbol = variable(keyword, name, code);
    frame_.scopes.back()[name] = std::move(symbol);
    return code;
  }
  if (at().accept("_")) {
    at().expect("=");
    return expression().text;
  }
  const Value target = operand();
  if (at().peek() == "++" || at().peek() == "--") return text(target.text, at().take());
  if (!at().peek().ends_with('=')) return target.text;
  std::string_view op = at().take();
  op.remove_suffix(1);
  const Value value = expression();
  if (op.empty()) return text(target.text, " = ", converted(value, target.type, at()).text);
  // The target's indices are evaluated once, wherever GLSL's operator means the same.
  const Value result = converted(binary(op, target, value, is_guarded_, at()), target.type, at());
  const std::string plain = text("(", target.text, " ", op, " ");
  if (result.text.starts_with(plain)) return text(target.text, " ", op, "= (", result.text.substr(plain.size()));
  return text(target.text, " = ", result.text);
}

std::string Translator::condition() { return converted(expression(), {Element::Bool}, at()).text; }

std::string Translator::if_statement() {
  std::string code = text("if (", condition(), ") ");
  // A single statement needs no braces, as in C++.
  code += statement();
  if (at().accept("else")) code += "else " + statement();
  return code;
}

// The body has braces of its own, so that it may declare the counter's name again.
std::string Translator::for_statement() {
  const bool outer = frame_.has_continue;
  frame_.scopes.emplace_back();
  at().expect("(");
  std::string code = text("for (", simple_statement(), "; ");
  at().expect(";");
  if (at().peek() != ";") code += condition();
  at().expect(";");
  code += text("; ", simple_statement(), ") {");
  at().expect(")");
  code += block();
  frame_.scopes.pop_back();
  frame_.has_continue = outer;
  return code + "}\n";
}

// Drivers take a request to unroll as a hint, and an array with an index that is not constant leaves the registers.
std::string Translator::unrolled_for() {
  constexpr int most_turns = 1024;
  for (const std::string_view word : {"for", "(", "var"}) at().expect(word);
  const std::string_view name = at().name();
  at().expect("=");
  Value counter = expression();
  at().expect(";");
  const Cursor test = at();
  std::string code;
  frame_.scopes.emplace_back();
  for (int turn = 0;; ++turn) {
    frame_.scopes.back()[name] = {Symbol::Kind::Value, converted(counter, counter.type.concrete(), at())};
    at() = test;
    const std::optional<std::int64_t> goes_on = expression().integer;
    if (!goes_on || turn == most_turns)
      at().refuse("an unrolled loop needs a constant number of turns, up to ", most_turns);
    at().expect(";");
    at().expect(name);
    const std::string_view step = at().take();
    counter = binary(step.substr(0, 1), counter,
                     step.ends_with('=') ? expression() : integer_constant(1, Element::AbstractInt), false, at());
    at().expect(")");
    if (*goes_on == 0) break;
    code += block();
  }
  at().skip_brackets();
  frame_.scopes.pop_back();
  return code;
}

std::string Translator::loop_statement() {
  const bool outer = std::exchange(frame_.has_continue, false);
  std::string code = text("while (", at().take() == "while" ? condition() : "true", ") {\n");
  at().expect("{");
  frame_.scopes.emplace_back();
  while (!at().accept("}")) {
    if (at().accept("continuing") && frame_.has_continue)
      at().refuse("on Vulkan, a loop cannot have both `continue` and `continuing`; use `for`");
    code += statement();
  }
  frame_.scopes.pop_back();
  frame_.has_continue = outer;
  return code + "}\n";
}

std::string Translator::switch_statement() {
  const Value selector = expression();
  std::string code = text("switch (", selector.text, ") {\n");
  at().expect("{");
  while (!at().accept("}")) {
    if (at().peek() != "default") at().expect("case");
    while (!at().accept(":") && at().peek() != "{") {
      code += at().accept("default")
                  ? "default: "
                  : text("case ", converted(expression(), selector.type.concrete(), at()).text, ": ");
      at().accept(",");
    }
    code += block() + "break;\n";
  }
  return code + "}\n";
}

}  // namespace frit::codegen::glsl
