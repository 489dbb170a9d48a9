#include "llm/generation/sampler.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "core/text.hpp"
#include "frit/ops/creation.hpp"
#include "frit/ops/elementwise.hpp"
#include "frit/ops/indexing.hpp"
#include "frit/ops/manipulation.hpp"
#include "llm/entropy.hpp"

namespace frit::llm {
namespace {

constexpr double largest_float = std::numeric_limits<float>::max();
constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr std::int64_t word_bits = 32;

float bounded(double value) { return static_cast<float>(std::clamp(value, -largest_float, largest_float)); }

std::uint64_t seed_of(const GenerateOptions& options) {
  if (options.seed || options.temperature == 0) return options.seed.value_or(0);
  return unseeded_bits();
}

}  // namespace

void Sampler::check(const GenerateOptions& options, std::int64_t vocabulary) {
  const auto require = [](bool holds, const char* name, double value, const char* rule) {
    if (!holds || !std::isfinite(value)) fail<ValueError>("generate: ", name, " must be ", rule, ", not ", value);
  };
  require(options.temperature >= 0, "temperature", options.temperature, "0 or more");
  require(options.top_k >= 0, "top_k", static_cast<double>(options.top_k), "0 or more");
  require(options.top_p >= 0 && options.top_p <= 1, "top_p", options.top_p, "from 0 to 1");
  require(options.min_p >= 0 && options.min_p <= 1, "min_p", options.min_p, "from 0 to 1");
  require(options.repetition_penalty > 0, "repetition_penalty", options.repetition_penalty, "above 0");
  require(true, "presence_penalty", options.presence_penalty, "finite");
  require(true, "frequency_penalty", options.frequency_penalty, "finite");
  for (const auto [token, bias] : options.logit_bias) {
    if (token < 0 || token >= vocabulary)
      fail<ValueError>("generate: logit_bias has token ", token, ", outside the vocabulary, 0 to ", vocabulary - 1);
    if (bias != -infinity) require(true, "a logit_bias", bias, "finite or -inf");
  }
}

Sampler::Sampler(const GenerateOptions& options, const Tokens& prompt, const Tokens& end_tokens,
                 std::int64_t vocabulary)
    : settings_{options.temperature, options.top_k, options.top_p, options.min_p, seed_of(options)},
      repetition_(bounded(std::clamp(options.repetition_penalty, 1e-30, 1e30))),
      presence_(options.presence_penalty),
      frequency_(options.frequency_penalty) {
  for (const auto [token, bias] : options.logit_bias) edit_of(token).bias = bounded(bias);
  if (repetition_ != 1) {
    for (const Token token : prompt) edit_of(token).repetition = repetition_;
  }
  if (!options.grammar) return;
  matcher_.emplace(*options.grammar, end_tokens, vocabulary);
  mask_.resize((vocabulary + word_bits - 1) / word_bits);
  update_mask();
}

void Sampler::accept(Token token) {
  if (has_penalties()) {
    Edit& edit = edit_of(token);
    edit.repetition = repetition_;
    edit.penalty = bounded(presence_ + frequency_ * ++edit.times);
  }
  if (!matcher_) return;
  if (!matcher_->accept(token)) fail<Error>("generate: the grammar does not allow token ", token);
  update_mask();
}

std::optional<Sampler> Sampler::after(Token token) const {
  if (matcher_ && (mask_[token / word_bits] >> token % word_bits & 1) == 0) return std::nullopt;
  Sampler next = *this;
  try {
    next.accept(token);
  } catch (const ValueError&) {
    return std::nullopt;  // The grammar's failure counts only if the token is really chosen.
  }
  return next.is_finished_ ? std::nullopt : std::optional(std::move(next));
}

Sampler::Edit& Sampler::edit_of(Token token) {
  const auto [place, is_new] = places_.try_emplace(token, edits_.size());
  return is_new ? edits_.emplace_back(Edit{token}) : edits_[place->second];
}

void Sampler::update_mask() {
  if (!matcher_) return;
  is_finished_ = matcher_->is_finished();
  if (!is_finished_) matcher_->fill_mask(mask_);
}

// Only the logits that change are listed. The list is filled up with its first entry, to one of a few lengths.
Tensor Sampler::edited(const Tensor& logits, std::span<const Draw> draws) {
  const auto has_logit = [vocabulary = logits.size(1)](const Edit& edit) { return edit.token < vocabulary; };
  std::int64_t count = 0, length = 256;
  for (const Draw& draw : draws) count += std::ranges::count_if(draw.sampler->edits_, has_logit);
  if (count == 0) return logits;
  while (length < count) length *= 4;
  constexpr std::int64_t fields = 5;
  std::vector<std::int32_t> words(fields * length);
  std::int64_t entry = 0;
  for (std::int32_t row = 0; row < std::ssize(draws); ++row) {
    for (const Edit& edit : draws[row].sampler->edits_) {
      if (!has_logit(edit)) continue;
      const auto bits = [](float value) { return std::bit_cast<std::int32_t>(value); };
      const std::array values{row, edit.token, bits(edit.bias), bits(edit.repetition), bits(edit.penalty)};
      for (std::int64_t field = 0; field < fields; ++field) words[field * length + entry] = values[field];
      ++entry;
    }
  }
  for (auto field = words.begin(); field != words.end(); field += length)
    std::fill(field + count, field + length, *field);
  const Tensor list = asarray(words, {fields, length}, {.device = logits.device()});
  const Tensor places = list[0].to(int64) * logits.size(1) + list[1];
  const auto finite = [](const Tensor& x) { return clip(x, -largest_float, largest_float); };
  const Tensor biased = take(flatten(logits), places) + bitcast(list[2], float32);
  const Tensor repetition = bitcast(list[3], float32);
  const Tensor scaled = finite(where(biased > 0, biased / repetition, biased * repetition));
  return put(logits, places, finite(scaled - bitcast(list[4], float32)));
}

Tensor Sampler::masked(const Tensor& logits, std::span<const Draw> draws) {
  const std::int64_t rows = logits.size(0), vocabulary = logits.size(1);
  const std::int64_t width = (vocabulary + word_bits - 1) / word_bits;
  thread_local std::vector<std::int32_t> words;  // New memory would cost a page fault for each 4 KiB.
  words.clear();
  for (std::int64_t row = 0; row < std::ssize(draws); ++row) {
    const std::vector<std::uint32_t>& mask = draws[row].sampler->mask_;
    if (mask.empty()) continue;
    words.resize(rows * width, -1);
    std::memcpy(&words[row * width], mask.data(), std::span(mask).size_bytes());
  }
  if (words.empty()) return logits;
  const TensorOptions here{int32, logits.device()};
  const Tensor bits = bitwise_right_shift(asarray(words, {rows, width, 1}, here), arange(word_bits, here)) & 1;
  return where(flatten(bits != 0, 1)[{Slice{}, Slice{0, vocabulary}}], logits, -infinity);
}

Tensor Sampler::drawn(const Tensor& logits, std::span<const Draw> draws) {
  std::vector<ops::Sampling> settings(logits.size(0), {.temperature = 0});
  for (std::size_t row = 0; row < draws.size(); ++row) {
    settings[row] = draws[row].sampler->settings_;
    settings[row].counter = draws[row].position;
  }
  return ops::sample_tokens(logits, ops::pack_sampling(settings, logits.device()));
}

Tensor Sampler::choose(const Tensor& logits, std::span<const Draw> draws) {
  return drawn(masked(edited(logits, draws), draws), draws);
}

Tensor Sampler::guess(const Tensor& logits, std::span<const Draw> draws) { return drawn(edited(logits, draws), draws); }

}  // namespace frit::llm
