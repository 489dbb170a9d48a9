#pragma once

#include <span>

#include "core/shape.hpp"
#include "frit/tensor.hpp"

namespace frit::ops {

// How a slice was taken from a tensor with these strides.
struct Slicing {
  Indices indices;
  Strides strides;
};

struct SliceGradient {
  Slicing slicing;
  Tensor gradient;
};

// The gradient of a tensor of `shape` from those of its slices. Slices that do not overlap are written to one tensor,
// in the memory order of the original, so that splitting costs a single copy however many parts there are.
Tensor sum_of_slices(const Shape& shape, std::span<const SliceGradient> slices);

}  // namespace frit::ops
