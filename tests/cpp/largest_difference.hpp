#pragma once

#include <frit/ops.hpp>

inline double largest_difference(const frit::Tensor& a, const frit::Operand& b) {
  return frit::max(frit::abs(a - b)).item<double>();
}
