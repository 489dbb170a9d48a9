#pragma once

#include "frit/tensor.hpp"

namespace frit::quant {

// Where each group's levels lie, in float32, with a last axis of size 1.
struct Levels {
  Tensor scales;
  Tensor zero_points;
};

// The 16 levels that suit each group of `groups` [tiles, rows, groups, elements] best. It evaluates as it searches.
Levels fit_4_bit_levels(const Tensor& groups);

}  // namespace frit::quant
