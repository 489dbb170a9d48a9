#include "llm/generation/sampler.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "core/text.hpp"

namespace frit::llm {
namespace {

constexpr double largest_float = std::numeric_limits<float>::max();

// The lowest of the fewest highest weights whose sum reaches `wanted`. Each round halves what is left.
float nucleus_floor(std::span<float> weights, double wanted) {
  while (weights.size() > 1) {
    const std::size_t half = weights.size() / 2;
    std::ranges::nth_element(weights, weights.begin() + half, std::greater());
    const double upper = std::accumulate(weights.begin(), weights.begin() + half, 0.0);
    if (upper >= wanted) {
      weights = weights.first(half);
    } else {
      wanted -= upper;
      weights = weights.subspan(half);
    }
  }
  return weights.front();
}

std::uint64_t seed_of(const GenerateOptions& options) {
  if (options.seed || options.temperature == 0) return options.seed.value_or(0);
  std::random_device source;
  return std::uint64_t{source()} << 32 | source();
}

}  // namespace

void Sampler::check(const GenerateOptions& options) {
  const auto require = [](bool holds, const char* name, double value, const char* rule) {
    if (!holds || !std::isfinite(value)) fail<ValueError>("generate: ", name, " must be ", rule, ", not ", value);
  };
  require(options.temperature >= 0, "temperature", options.temperature, "0 or more");
  require(options.top_k >= 0, "top_k", static_cast<double>(options.top_k), "0 or more");
  require(options.top_p >= 0 && options.top_p <= 1, "top_p", options.top_p, "from 0 to 1");
  require(options.repetition_penalty > 0, "repetition_penalty", options.repetition_penalty, "above 0");
  require(true, "presence_penalty", options.presence_penalty, "finite");
  require(true, "frequency_penalty", options.frequency_penalty, "finite");
}

Sampler::Sampler(const GenerateOptions& options, const Tokens& prompt)
    : temperature_(options.temperature),
      top_k_(options.top_k),
      top_p_(options.top_p),
      repetition_(options.repetition_penalty),
      presence_(options.presence_penalty),
      frequency_(options.frequency_penalty),
      generator_(seed_of(options)) {
  if (repetition_ == 1) return;
  for (const Token id : prompt) times_generated_.emplace(id, 0);
}

Token Sampler::choose(std::span<const float> logits, Scratch& scratch) {
  std::vector<float>& scores = scratch.scores;
  scores.assign(logits.begin(), logits.end());
  const auto bounded = [](double value) { return std::clamp(value, -largest_float, largest_float); };
  for (const auto [id, times] : times_generated_) {
    double score = bounded(scores[id] > 0 ? scores[id] / repetition_ : scores[id] * repetition_);
    if (times > 0) score -= presence_ + frequency_ * static_cast<double>(times);
    scores[id] = static_cast<float>(bounded(score));
  }
  float highest = scores.front();
  bool has_nan = false;
  for (const float score : scores) {
    highest = std::max(highest, score);
    has_nan |= std::isnan(score);
  }
  if (has_nan || !std::isfinite(highest))
    fail<Error>("generate: the model's logits are not finite; its weights may be damaged, or its dtype too narrow");
  const Token chosen = temperature_ == 0 ? static_cast<Token>(std::ranges::find(scores, highest) - scores.begin())
                                         : draw(scratch, highest);
  if (has_penalties()) ++times_generated_[chosen];
  return chosen;
}

// The filters only zero weights, and the draw walks them in the order of ids, so a seed's tokens do not depend on how
// a standard library partitions.
Token Sampler::draw(Scratch& scratch, float highest) {
  auto& [weights, candidates] = scratch;
  float lowest = -std::numeric_limits<float>::infinity();
  if (top_k_ > 0 && top_k_ < std::ssize(weights)) {
    candidates = weights;
    std::ranges::nth_element(candidates, candidates.begin() + top_k_ - 1, std::greater());
    lowest = candidates[top_k_ - 1];
  }
  const auto sharpness = static_cast<float>(std::clamp(1 / temperature_, 1 / largest_float, largest_float));
  double total = 0;
  for (float& weight : weights) {
    weight = weight < lowest ? 0 : std::exp((weight - highest) * sharpness);
    total += weight;
  }
  if (top_p_ < 1) {
    // Together, the weights below this cannot make up the part that is cut off.
    const auto negligible = static_cast<float>(0.5 * (1 - top_p_) * total / static_cast<double>(weights.size()));
    candidates.clear();
    std::ranges::copy_if(weights, std::back_inserter(candidates), [&](float weight) { return weight >= negligible; });
    const float floor = nucleus_floor(candidates, top_p_ * total);
    total = 0;
    for (float& weight : weights) {
      if (weight < floor) weight = 0;
      total += weight;
    }
  }
  const double point = static_cast<double>(generator_() >> 11) * 0x1p-53 * total;
  double sum = 0;
  Token chosen = 0;
  for (Token id = 0; id < std::ssize(weights) && sum <= point; ++id) {
    if (weights[id] > 0) chosen = id;
    sum += weights[id];
  }
  return chosen;
}

}  // namespace frit::llm
