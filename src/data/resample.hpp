#pragma once

#include "frit/data/transforms.hpp"
#include "frit/ops/resampling.hpp"

namespace frit::data {

// The last two axes of `image` at another size. Each pixel is a weighted sum under a filter that widens as the image
// shrinks. As in Pillow, rows are scaled first and then columns, and uint8 is rounded after each.
Tensor resample(const Tensor& image, Size2d size, Interpolation interpolation);

using detail::Taps;

// The fraction bits of the weights for uint8. They leave room for 8 bits, a sign and a filter's overshoot.
inline constexpr int weight_bits = 22;
// How far the functions below may read and write beyond a row.
inline constexpr std::int64_t row_slack = 4;

// Scales a row of pixels with `channels` bytes each.
void resample_row(const std::uint8_t* row, std::int64_t channels, const Taps<std::int32_t>& taps, std::uint8_t* target);

// Sums `count` rows of `bytes`, which follow each other. This stays within `target`.
void blend_rows(const std::uint8_t* rows, std::int64_t bytes, const std::int32_t* weights, std::int64_t count,
                std::uint8_t* target);

}  // namespace frit::data
