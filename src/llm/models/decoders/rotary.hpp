#pragma once

#include <vector>

#include "frit/ops/attention.hpp"
#include "llm/models/config.hpp"

namespace frit::models {

// A rotary position embedding, with its scaling.
struct Rotary {
  // Rows of one frequency for each pair of a head. LongRoPE has a second row, for sequences above `short_length`.
  std::vector<float> frequencies;
  std::optional<std::int64_t> short_length = {};
  double magnitude = 1;  // Of the cosines and sines.

  [[nodiscard]] std::int64_t pairs() const { return std::ssize(frequencies) / (short_length ? 2 : 1); }
  [[nodiscard]] Tensor table(Device device) const;
  // Turns [..., heads, size] at the positions [...]. Only LongRoPE reads `lengths`, those of the tokens' sequences.
  [[nodiscard]] detail::Rotation at(const Tensor& positions, const Tensor& lengths, const Tensor& table) const;
  // What it turns by, as [..., 1, pairs].
  [[nodiscard]] Tensors cosines_and_sines(const Tensor& positions, const Tensor& lengths, const Tensor& table) const;
};

struct RotaryDefaults {
  std::int64_t head_size, context;
  double theta;
  const char* theta_name = "rope_theta";  // Outside the section, where older files have it.
  bool is_phi = false;                    // Its heads may turn in part, and it has older names for LongRoPE.
};

// `rope_scaling`, or else `rope_parameters`.
Config rope_section(const Config& config);

Rotary read_rotary(const Config& config, const Config& section, const RotaryDefaults& defaults);

}  // namespace frit::models
