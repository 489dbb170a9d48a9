#pragma once

#include <random>
#include <span>
#include <unordered_map>
#include <vector>

#include "frit/llm/generation.hpp"

namespace frit::llm {

// Chooses the tokens of one request, each in time that is linear in the vocabulary.
class Sampler {
 public:
  // Buffers that all samplers of a thread can share.
  struct Scratch {
    std::vector<float> scores;
    std::vector<float> candidates;
  };

  static void check(const GenerateOptions& options);

  Sampler(const GenerateOptions& options, const Tokens& prompt);

  // Whether it takes the highest logit as it is, which the device can find.
  [[nodiscard]] bool is_argmax() const { return temperature_ == 0 && !has_penalties(); }
  Token choose(std::span<const float> logits, Scratch& scratch);

 private:
  [[nodiscard]] bool has_penalties() const { return repetition_ != 1 || presence_ != 0 || frequency_ != 0; }
  Token draw(Scratch& scratch, float highest);

  double temperature_;
  std::int64_t top_k_;
  double top_p_;
  double repetition_;
  double presence_;
  double frequency_;
  std::mt19937_64 generator_;
  std::unordered_map<Token, std::int64_t> times_generated_;  // The prompt's tokens start at 0.
};

}  // namespace frit::llm
