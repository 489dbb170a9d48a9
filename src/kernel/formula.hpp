#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "kernel/primitive.hpp"

namespace frit::kernel {

// A scalar expression over the primitives, such as Formula("x, m", "d = x - m; exp(d) / 2"). It has no dtype of its
// own: that is chosen where it is used.
class Formula {
 public:
  struct Term {
    enum class Kind : std::uint8_t { Input, Literal, Apply };
    Kind kind = Kind::Input;
    Prim prim = Prim::Add;
    std::array<int, 3> args{-1, -1, -1};  // Earlier terms; for an input, its number.
    double literal = 0;
    friend bool operator==(const Term&, const Term&) = default;
  };

  Formula(std::string_view inputs, std::string_view body);
  explicit Formula(Prim prim);

  // The formula that yields its one input.
  static const Formula& copy();

  // The derivative by `input`, as a formula over this one's inputs, then `y` and `g`. `body` spells it out where that
  // is cheaper or more stable; if it is empty, the chain rule is applied to the primitives' derivatives.
  [[nodiscard]] Formula derivative(int input, std::string_view body = {}) const;

  // The same for an input that the formula is linear in. That is the formula itself, with `g` in the input's place.
  [[nodiscard]] Formula transposed(int input) const;

  // Removes the inputs that are never read, and returns the former numbers of those that stay.
  std::vector<int> drop_unused_inputs();

  [[nodiscard]] int arity() const { return static_cast<int>(inputs_.size()); }
  [[nodiscard]] bool uses(Prim prim) const;
  // The last term is the result, and every other one is needed for it.
  [[nodiscard]] const std::vector<Term>& terms() const { return terms_; }

 private:
  class Parser;

  Formula() = default;
  int add(const Term& term);
  int apply(Prim prim, int a, int b = -1, int c = -1);
  int input(int number);
  int chain_rule(const Formula& forward, int by);
  void prune(int result);

  std::vector<std::string> inputs_;
  std::vector<Term> terms_;
};

}  // namespace frit::kernel
