#include "llm/generation/logprobs.hpp"

#include <algorithm>
#include <bit>

#include "frit/ops/elementwise.hpp"
#include "frit/ops/indexing.hpp"
#include "frit/ops/manipulation.hpp"
#include "frit/ops/reduction.hpp"
#include "frit/ops/sorting.hpp"

namespace frit::llm {
namespace {

// A few counts, so that a few plans serve them all.
std::int64_t rounded(std::int64_t alternatives) {
  constexpr std::int64_t usual = 5;
  if (alternatives > usual) return Logprobs::most_alternatives;
  return alternatives > 0 ? usual : 0;
}

Tensor packed(const Tensor& logits, const Tensor& tokens, std::int64_t alternatives) {
  const Tensor total = expand_dims(logsumexp(logits, 1), 1);
  Tensor own = bitcast(take_along_axis(logits, expand_dims(tokens, 1), 1) - total, int32);
  if (alternatives == 0) return own;
  const auto [values, indices] = topk(logits, alternatives, 1);
  return concat({own, bitcast(values - total, int32), indices.to(int32)}, 1);
}

}  // namespace

Logprobs::Logprobs(const Tensor& logits, const Tensor& tokens, std::int64_t alternatives)
    : alternatives_(std::min(rounded(alternatives), logits.size(1))), read_(packed(logits, tokens, alternatives_)) {}

TokenLogprob Logprobs::at(std::int64_t row, Token token, std::int64_t alternatives) {
  if (words_.empty()) words_ = read_.values<std::int32_t>();
  const std::span words = std::span(words_).subspan(row * (1 + 2 * alternatives_));
  TokenLogprob found{token, std::bit_cast<float>(words[0])};
  for (std::int64_t i = 1; i <= std::min(alternatives, alternatives_); ++i)
    found.top.emplace_back(words[alternatives_ + i], std::bit_cast<float>(words[i]));
  return found;
}

}  // namespace frit::llm
