#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "core/text.hpp"

// WGSL as a list of tokens, which point into its text.
namespace frit::codegen::glsl {

struct Token {
  enum class Kind : std::uint8_t { Name, Number, Symbol, End };

  Kind kind;
  std::string_view text;
  std::string_view line;  // For messages.
};

// The last one is an `End`.
std::vector<Token> tokenize(std::string_view source);

// A place among tokens. It never moves past their end.
class Cursor {
 public:
  explicit Cursor(const Token* first = nullptr) : at_(first) {}

  [[nodiscard]] const Token& token() const { return *at_; }
  [[nodiscard]] std::string_view peek() const { return at_->text.substr(split_); }
  std::string_view take();
  bool accept(std::string_view text);
  void expect(std::string_view text);
  std::string_view name();
  // Takes the `>` that ends a type's arguments, which may be the start of `>>` or `>=`.
  void close_angle();
  // Goes past the bracket that closes the one at hand.
  void skip_brackets();

  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    fail<DeviceError>("failed to compile a kernel: ", parts..., ", in: ", at_->line);
  }

 private:
  const Token* at_;
  std::size_t split_ = 0;  // So much of the token has been taken.
};

}  // namespace frit::codegen::glsl
