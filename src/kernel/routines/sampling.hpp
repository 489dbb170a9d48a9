#pragma once

#include <cstdint>

#include "kernel/heavy.hpp"

// The one routine of the family `Sampling`: logits [rows, vocabulary] and each row's `SamplingRow` give its int32
// token.
//
// It is the Gumbel-max trick, as a race. Each token that passes the filters finishes at the time -log(1 - u) / weight,
// where the uniform u is a hash of the token and the row's keys, and the first one is chosen. So devices agree unless
// two times all but tie. A token's depth is (highest logit - its logit) * scale, and its weight 2^(-depth *
// `depth_bits`).
namespace frit::kernel {

inline constexpr auto sampling_family = Routine::Family{4};

struct SamplingRow {
  // No u is small enough for a token this deep to win.
  static constexpr int deepest = 1024;
  static constexpr double depth_bits = 40.0 / deepest;
  static constexpr std::int64_t largest_vocabulary = 1 << 22;

  float scale;         // 0 takes the first of the highest logits.
  std::int32_t top_k;  // 0 keeps all.
  float top_p;         // 2 keeps all, however sums are rounded.
  float most_depth;    // From min-p.
  std::uint32_t keys[2];
};

inline constexpr std::int64_t sampling_words = sizeof(SamplingRow) / 4;

}  // namespace frit::kernel
