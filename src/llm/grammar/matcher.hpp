#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "frit/llm/grammar.hpp"

namespace frit::llm {

namespace grammar {
class Automaton;
}

// One request's position in a grammar. A copy is cheap, and goes on from the same position.
// Its members raise `ValueError` if the grammar turns out too ambiguous to follow.
class GrammarMatcher {
 public:
  // The `end_tokens` are allowed wherever the match is complete. `vocabulary` is the number of the model's logits.
  GrammarMatcher(const Grammar& grammar, Tokens end_tokens, std::int64_t vocabulary);

  // Sets bit `t % 32` of word `t / 32` if token `t` may come next, and clears every other bit of `mask`, which has at
  // least `(vocabulary + 31) / 32` words. Unless `is_finished()`, some token is allowed.
  void fill_mask(std::span<std::uint32_t> mask);
  // Moves past `token`. If the mask does not allow it, this returns false and changes nothing.
  bool accept(Token token);
  // Whether the match is complete and nothing but an end token can follow.
  [[nodiscard]] bool is_finished();

 private:
  [[nodiscard]] bool has_text(Token token) const;

  std::shared_ptr<grammar::Automaton> automaton_;
  std::uint32_t state_;
  Tokens end_tokens_;
  std::int64_t vocabulary_;
};

}  // namespace frit::llm
