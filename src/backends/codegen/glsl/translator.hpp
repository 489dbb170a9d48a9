#pragma once

#include <list>
#include <span>
#include <unordered_map>

#include "backends/codegen/glsl/types.hpp"

// Translates WGSL to GLSL, which needs every type spelled out. It takes the types u64 and f64 too, and two attributes:
// `@unroll` before a counting `for`, and `@glsl` before a function, a constant or an alias whose definition is GLSL.
namespace frit::codegen::glsl {

// The top-level declarations of a text, by name. The text must outlive it.
class Source {
 public:
  struct Declaration {
    Cursor start;  // At its keyword.
    bool is_glsl;
  };

  explicit Source(std::string_view text);
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;
  ~Source() = default;

  [[nodiscard]] const Declaration* find(std::string_view name) const;

 private:
  std::vector<Token> tokens_;
  std::unordered_map<std::string_view, Declaration> declarations_;
};

// Declarations are translated when they are first named. So their order is free, and what is unused costs nothing.
class Translator {
 public:
  // The first source is the kernel, with its function `run`. A name means its declaration in the first source that has
  // one. `is_guarded` is for users' kernels; see `binary`.
  Translator(std::span<const Source* const> sources, bool is_guarded) : sources_(sources), is_guarded_(is_guarded) {}

  // The function `main`, and all that it needs.
  std::string translate();

 private:
  struct Symbol {
    enum class Kind : std::uint8_t { Unfinished, Value, Type, Function };

    Kind kind = Kind::Unfinished;
    Value value = {};  // A type's or a function's text is its name.
    std::vector<Type> parameters = {};
  };

  // What is under way in one declaration.
  struct Frame {
    Cursor at;
    bool is_in_kernel = false;
    std::vector<std::unordered_map<std::string_view, Symbol>> scopes = {};
    Type result = {};
    bool has_continue = false;  // The innermost loop does.
  };

  // Refuses nesting that would overflow the stack.
  class Nesting {
   public:
    explicit Nesting(Translator& translator);
    Nesting(const Nesting&) = delete;
    Nesting& operator=(const Nesting&) = delete;
    ~Nesting() { --depth_; }

   private:
    int& depth_;
  };

  Cursor& at() { return frame_.at; }

  // In declarations.cpp.
  const Symbol* find(std::string_view name);
  Symbol declaration(std::string_view name, bool is_glsl);
  Symbol function(std::string_view name, bool is_glsl);
  Symbol structure(std::string_view name);
  Symbol variable(std::string_view keyword, std::string_view name, std::string& code);
  std::string glsl_until(std::string_view end);
  // None if `name`, which has been taken, starts no type.
  std::optional<Type> type_named(std::string_view name);
  Type type();

  // In statements.cpp.
  std::string block();
  std::string statement();
  std::string simple_statement();
  std::string if_statement();
  std::string for_statement();
  std::string unrolled_for();
  std::string loop_statement();
  std::string switch_statement();
  std::string condition();

  // In expressions.cpp.
  Value expression(int least_precedence = 1);
  Value operand();
  Value primary();
  std::vector<Value> arguments();
  std::int64_t array_length();

  std::span<const Source* const> sources_;
  bool is_guarded_;
  std::unordered_map<const Source::Declaration*, Symbol> globals_;
  std::list<Structure> structures_;
  Frame frame_;
  int depth_ = 0;
  std::string out_;
};

// Skips attributes, and tells whether `wanted` was among them.
bool skip_attributes(Cursor& at, std::string_view wanted = {});

}  // namespace frit::codegen::glsl
