#include <algorithm>
#include <array>
#include <ranges>

#include "backends/codegen/glsl/translator.hpp"

namespace frit::codegen::glsl {
namespace {

Element element_named(std::string_view name) {
  constexpr std::array<std::string_view, 6> names{"bool", "i32", "u32", "u64", "f32", "f64"};
  const auto* const found = std::ranges::find(names, name);
  return found == names.end() ? Element::None : static_cast<Element>(found - names.begin() + 1);
}

// `vec4`, `mat2x3`, and those with a suffix for the element, such as `vec4f`.
std::optional<Type> vector_or_matrix(std::string_view name) {
  const auto size_at = [&](std::size_t i) {
    return i < name.size() && name[i] >= '2' && name[i] <= '4' ? name[i] - '0' : 0;
  };
  const bool is_matrix = name.starts_with("mat") && size_at(3) > 0 && size_at(5) > 0 && name[4] == 'x';
  if (!is_matrix && (!name.starts_with("vec") || size_at(3) == 0)) return std::nullopt;
  const std::string_view suffix = name.substr(is_matrix ? 6 : 4);
  const Type type{element_named(text(suffix, "32")), size_at(is_matrix ? 5 : 3), is_matrix ? size_at(3) : 0};
  return suffix.empty() || type.element != Element::None ? std::optional(type) : std::nullopt;
}

// `<workgroup>` after `var`.
std::string_view address_space(Cursor& at) {
  if (!at.accept("<")) return "function";
  const std::string_view space = at.name();
  at.close_angle();
  return space;
}

}  // namespace

bool skip_attributes(Cursor& at, std::string_view wanted) {
  bool found = false;
  while (at.accept("@")) {
    found = at.name() == wanted || found;
    if (at.peek() == "(") at.skip_brackets();
  }
  return found;
}

Source::Source(std::string_view text) : tokens_(tokenize(text)) {
  for (Cursor at(tokens_.data()); at.token().kind != Token::Kind::End;) {
    if (at.accept(";")) continue;
    const bool is_glsl = skip_attributes(at, "glsl");
    const Cursor start = at;
    const std::string_view keyword = at.name();
    if (keyword == "var") address_space(at);
    if (keyword != "const_assert" && !declarations_.try_emplace(at.name(), start, is_glsl).second)
      start.refuse("a name is declared twice");
    const bool has_braces = keyword == "fn" || keyword == "struct";
    while (at.peek() != (has_braces ? "{" : ";")) at.take();
    if (has_braces) at.skip_brackets();
  }
}

const Source::Declaration* Source::find(std::string_view name) const {
  const auto found = declarations_.find(name);
  return found == declarations_.end() ? nullptr : &found->second;
}

Translator::Nesting::Nesting(Translator& translator) : depth_(translator.depth_) {
  constexpr int deepest = 256;
  if (depth_ == deepest) translator.at().refuse("it is nested more than ", deepest, " deep");
  ++depth_;
}

std::string Translator::translate() {
  find("main");
  return text(out_, "void main() { ", identifier("main"), "(); }\n");
}

const Translator::Symbol* Translator::find(std::string_view name) {
  for (const auto& scope : std::views::reverse(frame_.scopes)) {
    if (const auto local = scope.find(name); local != scope.end()) return &local->second;
  }
  // The kernel's own names must not take the place of those that the other sources use among themselves.
  const bool sees_kernel = frame_.is_in_kernel || name == "run";
  for (const Source* source : sources_.subspan(sees_kernel ? 0 : 1)) {
    const Source::Declaration* const found = source->find(name);
    if (found == nullptr) continue;
    const auto [entry, is_new] = globals_.try_emplace(found);
    Symbol& symbol = entry->second;
    if (!is_new && symbol.kind == Symbol::Kind::Unfinished) at().refuse("'", name, "' is defined by itself");
    if (!is_new) return &symbol;
    const bool is_in_kernel = source == sources_[0];
    Frame outer = std::exchange(frame_, {found->start, is_in_kernel});
    symbol = declaration(text(is_in_kernel && is_guarded_ ? "0" : "", name), found->is_glsl);
    frame_ = std::move(outer);
    return &symbol;
  }
  return nullptr;
}

Translator::Symbol Translator::declaration(std::string_view name, bool is_glsl) {
  const Nesting nesting(*this);
  const std::string_view keyword = at().take();
  const std::string_view space = keyword == "var" ? address_space(at()) : "";
  at().take();
  if (keyword == "fn") return function(name, is_glsl);
  if (keyword == "struct") return structure(name);
  if (keyword == "alias") {
    at().expect("=");
    if (!is_glsl) return {Symbol::Kind::Type, {.type = type()}};
    return {Symbol::Kind::Type, {.type = {.structure = &structures_.emplace_back(Structure{glsl_until(";")})}}};
  }
  if (is_glsl || space == "workgroup" || space == "uniform") {
    at().expect(":");
    const Type declared = type();
    if (is_glsl) {
      at().expect("=");
      return {Symbol::Kind::Value, {glsl_until(";"), declared}};
    }
    const std::string line = text(spelled(declared), " ", identifier(name), ";");
    out_ += space == "workgroup" ? text("shared ", line, "\n")
                                 : text("layout(binding = 0, std140) uniform Uniforms { ", line, " };\n");
    return {Symbol::Kind::Value, {identifier(name), declared}};
  }
  if (keyword != "const" && keyword != "override" && space != "private")
    at().refuse("'", keyword, "' cannot be declared here");
  std::string code;
  Symbol symbol = variable(keyword == "var" ? keyword : "const", name, code);
  if (!code.empty()) out_ += text(code, ";\n");
  return symbol;
}

Translator::Symbol Translator::function(std::string_view name, bool is_glsl) {
  Symbol symbol{Symbol::Kind::Function, {identifier(name)}};
  std::string parameters;
  frame_.scopes.emplace_back();
  at().expect("(");
  while (!at().accept(")")) {
    const std::string_view parameter = at().name();
    at().expect(":");
    const bool is_pointer = at().peek() == "ptr";
    const Type& declared = symbol.parameters.emplace_back(type());
    frame_.scopes.back()[parameter] = {Symbol::Kind::Value, {identifier(parameter), declared}};
    append_item(parameters, text(is_pointer ? "inout " : "", spelled(declared), " ", identifier(parameter)));
    if (at().peek() != ")") at().expect(",");
  }
  if (at().accept("->")) symbol.value.type = frame_.result = type();
  if (is_glsl) at().expect("{");
  const std::string body = is_glsl ? text("{ ", glsl_until("}"), "}\n") : block();
  out_ += text(spelled(symbol.value.type), " ", symbol.value.text, "(", parameters, ") ", body);
  return symbol;
}

Translator::Symbol Translator::structure(std::string_view name) {
  Structure made{identifier(name)};
  std::string fields;
  at().expect("{");
  while (!at().accept("}")) {
    skip_attributes(at());
    const std::string_view field = at().name();
    at().expect(":");
    fields += text(spelled(made.fields.emplace_back(field, type()).second), " ", identifier(field), "; ");
    if (at().peek() != "}") at().expect(",");
  }
  out_ += text("struct ", made.name, " { ", fields, "};\n");
  return {Symbol::Kind::Type, {.type = {.structure = &structures_.emplace_back(std::move(made))}}};
}

// From after its name. A constant is put in wherever it is named, so it leaves `code` empty.
Translator::Symbol Translator::variable(std::string_view keyword, std::string_view name, std::string& code) {
  const std::optional<Type> declared = at().accept(":") ? std::optional(type()) : std::nullopt;
  Value value;
  if (declared && keyword == "var" && at().peek() != "=") {
    // glslang cannot construct an array of cooperative matrices, so such an array starts out with any values.
    const bool has_zero =
        declared->lengths.empty() || declared->structure == nullptr || !declared->structure->fields.empty();
    value = {has_zero ? zero_of(*declared) : "", *declared};
  } else {
    at().expect("=");
    if (at().peek() == "&") at().refuse("a pointer cannot have a name on Vulkan; pass it to a function");
    value = expression();
    if (declared || keyword != "const") value = converted(value, declared.value_or(value.type.concrete()), at());
  }
  if (keyword == "const") return {Symbol::Kind::Value, value};
  code = text(spelled(value.type), " ", identifier(name), value.text.empty() ? "" : " = ", value.text);
  return {Symbol::Kind::Value, {identifier(name), value.type}};
}

// The source's own names in it are translated.
std::string Translator::glsl_until(std::string_view end) {
  std::string code;
  for (int depth = 0; depth > 0 || !at().accept(end);) {
    const bool may_be_ours = at().token().kind == Token::Kind::Name && !code.ends_with(". ");
    const std::string_view word = at().take();
    depth += static_cast<int>(word == "{") - static_cast<int>(word == "}");
    const Symbol* const symbol = may_be_ours ? find(word) : nullptr;
    if (symbol == nullptr) {
      code += word;
    } else {
      code += symbol->kind == Symbol::Kind::Type ? spelled(symbol->value.type) : symbol->value.text;
    }
    code += ' ';
  }
  return code;
}

std::optional<Type> Translator::type_named(std::string_view name) {
  const Nesting nesting(*this);
  if (const Symbol* const symbol = find(name))
    return symbol->kind == Symbol::Kind::Type ? std::optional(symbol->value.type) : std::nullopt;
  if (const Element element = element_named(name); element != Element::None) return Type{element};
  std::optional<Type> made = vector_or_matrix(name);
  if (!made && name != "array" && name != "atomic" && name != "ptr") return std::nullopt;
  if (made && made->element != Element::None) return made;
  if (!at().accept("<")) return made.value_or(Type{.lengths = {0}});
  if (name == "ptr") {
    // GLSL copies such an argument in and out, which would hide other threads' writes.
    if (at().name() == "workgroup") at().refuse("a function cannot take a pointer to workgroup memory");
    at().expect(",");
  }
  Type inner = type();
  if (name == "array") {
    at().expect(",");
    inner.lengths.insert(inner.lengths.begin(), array_length());
  }
  at().close_angle();
  return made ? made->with(inner.element) : inner;
}

Type Translator::type() {
  const std::string_view name = at().name();
  const std::optional<Type> named = type_named(name);
  if (!named || (named->element == Element::None && named->structure == nullptr))
    at().refuse("'", name, "' is not a type");
  return *named;
}

}  // namespace frit::codegen::glsl
