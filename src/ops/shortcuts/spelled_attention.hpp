#pragma once

#include <cmath>

#include "ops/shortcuts/repeated_heads.hpp"

namespace frit::ops {

// One of the element-wise operations between the scores' matmul and their softmax, or the gradient of one.
struct ScoreChange {
  enum class Kind : std::uint8_t { Scale, Add, KeepWhere, FillWhere, Tanh, TanhGradient };
  Kind kind;
  double number = 0;  // The factor of the scores or of what is added, or what takes the place of a score.
  Region other = {};  // What is added, the condition, or the result of the tanh.
  DType dtype = float32;

  [[nodiscard]] bool selects() const { return kind == Kind::KeepWhere || kind == Kind::FillWhere; }
  [[nodiscard]] bool fills_finitely() const { return selects() && std::isfinite(number); }
  friend bool operator==(const ScoreChange&, const ScoreChange&) = default;
};

// Attention that is spelled out as a matmul, such changes, a softmax and a matmul, with its gradients if the trace has
// them. Nothing else reads the scores, the weights or their gradients. All regions have four axes.
struct SpelledAttention {
  // A matmul that flash attention makes needless.
  struct Product {
    int entry = -1;
    bool is_transposed = false;
    std::optional<SumOfRepeats> sum = {};
  };

  // `scores` is the entry of the first matmul.
  static std::optional<SpelledAttention> at(TraceReader& reader, int scores);

  kernel::Attention op;
  DType dtype = float32;
  Region query, key, value, output_gradient;
  std::vector<ScoreChange> masking;  // From the first mask on.
  double gradient_scale = 1;         // Of the query's and the key's. `baddbmm` scales them only after their matmuls.
  Product output;
  std::array<Product, 3> gradients;
};

// Whether a change hides the keys after each query's own position and does nothing else, as far as the trace shows.
bool is_causal(TraceReader& reader, const ScoreChange& change);

// Against so low a score, any other takes all the weight.
constexpr double hidden_score = -1e4 * 0.99;

}  // namespace frit::ops
