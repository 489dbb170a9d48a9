#pragma once

#include "backends/cpu/fused/vector_ops.hpp"
#include "backends/cpu/heavy.hpp"

namespace frit::cpu {

// A float32 convolution of channels-last images, without groups. A matmul is a 1 x 1 one, with a pixel for each row.
struct WeightedSums {
  using Pair = kernel::Window::Pair;

  std::int64_t images = 1;
  Pair input{}, output{};  // Height and width.
  std::int64_t channels = 0, filters = 0;
  std::int64_t pixel_pitch = 0;  // In the input.
  kernel::Window window{.size = {1, 1}, .stride = {1, 1}, .dilation = {1, 1}};
  Pitch weight_pitch;  // To the next channel, and to the next filter. A window's taps are neighbours.
};

// Null if the sizes do not suit it.
std::unique_ptr<HeavyKernel> make_weighted_sums(const WeightedSums& op, int threads);

}  // namespace frit::cpu
