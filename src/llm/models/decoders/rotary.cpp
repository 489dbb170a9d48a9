#include "llm/models/decoders/rotary.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/text.hpp"
#include "frit/ops/creation.hpp"
#include "frit/ops/elementwise.hpp"
#include "frit/ops/manipulation.hpp"

namespace frit::models {
namespace {

// What the kinds of scaling share.
struct Scaling {
  const Config& section;
  double theta;
  std::int64_t first_context, context;

  [[nodiscard]] double factor() const {
    return section.positive("factor", static_cast<double>(context) / static_cast<double>(first_context));
  }
};

// The share `kept` of a frequency stays, and the rest is divided by `factor`.
float blended(float frequency, double kept, double factor) {
  kept = std::clamp(kept, 0.0, 1.0);
  return static_cast<float>(frequency * (kept + (1 - kept) / factor));
}

// Llama 3 divides the low frequencies by `factor`, keeps the high ones, and blends those between.
void scale_as_llama3(Rotary& rotary, const Scaling& scaling) {
  const double low = scaling.section.positive("low_freq_factor", 0);
  const double high = scaling.section.positive("high_freq_factor", 0);
  if (high <= low) scaling.section.refuse("high_freq_factor", "it must be above low_freq_factor");
  for (float& frequency : rotary.frequencies) {
    const double turns = static_cast<double>(scaling.first_context) * frequency / (2 * std::numbers::pi);
    frequency = blended(frequency, (turns - low) / (high - low), scaling.section.positive("factor", 0));
  }
}

// YaRN does the same, but blends by the number of the pair, and makes the scores larger.
void scale_as_yarn(Rotary& rotary, const Scaling& scaling) {
  const Config& section = scaling.section;
  const double factor = scaling.factor();
  const auto pairs = static_cast<double>(rotary.frequencies.size());
  const auto pair_with = [&](double turns) {
    return pairs * std::log(static_cast<double>(scaling.first_context) / (turns * 2 * std::numbers::pi)) /
           std::log(scaling.theta);
  };
  const bool truncates = section.flag("truncate", true);
  const double fast = pair_with(section.positive("beta_fast", 32));
  const double slow = pair_with(section.positive("beta_slow", 1));
  const double first = std::max(truncates ? std::floor(fast) : fast, 0.0);
  const double last = std::min(truncates ? std::ceil(slow) : slow, 2 * pairs - 1);
  double pair = 0;
  for (float& frequency : rotary.frequencies)
    frequency = blended(frequency, 1 - (pair++ - first) / (first == last ? 0.001 : last - first), factor);
  const auto growth = [&](double weight) { return factor <= 1 ? 1 : 0.1 * weight * std::log(factor) + 1; };
  const double usual = section.has("mscale") && section.has("mscale_all_dim")
                           ? growth(section.positive("mscale", 0)) / growth(section.positive("mscale_all_dim", 0))
                           : growth(1);
  rotary.magnitude = section.positive("attention_factor", usual);
}

// LongRoPE has a divisor for each pair, and others once a sequence is longer than the first context.
void scale_as_longrope(Rotary& rotary, const Scaling& scaling) {
  const std::vector<float> plain = std::exchange(rotary.frequencies, {});
  for (const char* name : {"short_factor", "long_factor"}) {
    const std::vector<double> divisors = scaling.section.numbers(name, {});
    if (divisors.size() != plain.size() || std::ranges::min(divisors) <= 0)
      scaling.section.refuse(name, text("it must be a list of ", plain.size(), " numbers above 0"));
    for (std::size_t i = 0; i < plain.size(); ++i)
      rotary.frequencies.push_back(plain[i] / static_cast<float>(divisors[i]));
  }
  rotary.short_length = scaling.first_context;
  const double growth = std::log(std::max(scaling.factor(), 1.0)) / std::log(scaling.first_context);
  rotary.magnitude = scaling.section.positive("attention_factor", std::sqrt(1 + growth));
}

}  // namespace

Tensor Rotary::table(Device device) const { return asarray(frequencies, {.device = device}); }

Tensors Rotary::cosines_and_sines(const Tensor& positions, const Tensor& lengths, const Tensor& table) const {
  const auto by_head = [](const Tensor& x) { return expand_dims(expand_dims(x, -1), -1); };
  Tensor chosen = table;
  if (short_length) {
    const Tensors rows = split(table, 2);
    chosen = where(by_head(lengths) > *short_length, rows[1], rows[0]);
  }
  const Tensor angles = by_head(positions) * chosen;
  const auto scaled = [&](const Tensor& x) { return magnitude == 1 ? x : x * magnitude; };
  const Tensor cosines = scaled(cos(angles));
  return {cosines, scaled(sin(angles))};
}

detail::Rotation Rotary::at(const Tensor& positions, const Tensor& lengths, const Tensor& table) const {
  const Tensors both = cosines_and_sines(positions, lengths, table);
  return {both[0], both[1], false};
}

Config rope_section(const Config& config) {
  Config older = config.part("rope_scaling");
  return older.empty() ? config.part("rope_parameters") : older;
}

Rotary read_rotary(const Config& config, const Config& section, const RotaryDefaults& defaults) {
  section.refuse_if_set("full_attention");
  const char* const partial = "partial_rotary_factor";
  const Config& holder = section.has(partial) ? section : config;
  const double share = holder.fraction(partial, 1);
  const auto width = static_cast<std::int64_t>(static_cast<double>(defaults.head_size) * share);
  if (share != 1 && !defaults.is_phi) holder.refuse(partial);
  if (width == 0 || width % 2 != 0)
    holder.refuse(share == 1 ? "head_dim" : partial, "an even number of a head's elements must turn");

  const char* const first = "original_max_position_embeddings";
  const std::int64_t first_context =
      config.integer(first, defaults.is_phi ? 4096 : section.integer(first, defaults.context));
  const Scaling scaling{section, section.positive("rope_theta", config.positive(defaults.theta_name, defaults.theta)),
                        first_context, defaults.context};
  Rotary rotary;
  for (std::int64_t i = 0; i < width; i += 2) {  // In float32, as the models were trained.
    rotary.frequencies.push_back(
        1 / std::pow(static_cast<float>(scaling.theta), static_cast<float>(i) / static_cast<float>(width)));
  }
  const char* const name = section.has("rope_type") ? "rope_type" : "type";
  const std::string kind = section.string(name, "default");
  if (kind == "longrope" || (defaults.is_phi && (kind == "su" || kind == "yarn"))) {
    scale_as_longrope(rotary, scaling);
  } else if (kind == "yarn") {
    scale_as_yarn(rotary, scaling);
  } else if (kind == "llama3") {
    scale_as_llama3(rotary, scaling);
  } else if (kind == "linear") {
    for (float& frequency : rotary.frequencies) frequency /= static_cast<float>(section.positive("factor", 0));
  } else if (kind != "default") {
    section.refuse(name, "frit has default, linear, llama3, yarn and longrope");
  }
  return rotary;
}

}  // namespace frit::models
