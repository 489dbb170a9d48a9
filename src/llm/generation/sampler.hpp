#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "frit/llm/generation.hpp"
#include "frit/tensor.hpp"
#include "llm/grammar/matcher.hpp"
#include "ops/nn/sampling.hpp"

namespace frit::llm {

// What the choice of one request's tokens depends on. The device makes the choice.
class Sampler {
 public:
  // One token to choose. The seed and the position alone decide the random numbers.
  struct Draw {
    const Sampler* sampler;
    std::int64_t position;
  };

  static void check(const GenerateOptions& options, std::int64_t vocabulary);

  // The int32 token for each row of float32 `logits`, lazily, or -1 if the row is not finite. Rows past the draws are
  // padding.
  static Tensor choose(const Tensor& logits, std::span<const Draw> draws);
  // The same for a draft model, which may have fewer logits. It knows no grammar, and only the penalties so far.
  static Tensor guess(const Tensor& logits, std::span<const Draw> draws);

  Sampler(const GenerateOptions& options, const Tokens& prompt, const Tokens& end_tokens, std::int64_t vocabulary);

  // Whether it takes the model's logits as they are.
  [[nodiscard]] bool is_plain() const { return edits_.empty() && !needs_history(); }
  // Whether a draw must wait until every token before it has been accepted.
  [[nodiscard]] bool needs_history() const { return has_penalties() || matcher_; }
  // Whether the grammar allows no more text.
  [[nodiscard]] bool is_finished() const { return is_finished_; }

  void accept(Token token);
  // The sampler as it would be after `token`, unless the grammar forbids that or ends with it.
  [[nodiscard]] std::optional<Sampler> after(Token token) const;

 private:
  // What is done to one token's logit, in this order.
  struct Edit {
    Token token;
    float bias = 0, repetition = 1, penalty = 0;
    std::int32_t times = 0;  // That it was generated.
  };

  static Tensor edited(const Tensor& logits, std::span<const Draw> draws);
  static Tensor masked(const Tensor& logits, std::span<const Draw> draws);
  static Tensor drawn(const Tensor& logits, std::span<const Draw> draws);

  [[nodiscard]] bool has_penalties() const { return repetition_ != 1 || presence_ != 0 || frequency_ != 0; }
  Edit& edit_of(Token token);
  void update_mask();

  ops::Sampling settings_;
  float repetition_;
  double presence_, frequency_;
  std::vector<Edit> edits_;
  std::unordered_map<Token, std::size_t> places_;  // In `edits_`.
  std::optional<GrammarMatcher> matcher_;
  std::vector<std::uint32_t> mask_;  // Of the next token.
  bool is_finished_ = false;
};

}  // namespace frit::llm
