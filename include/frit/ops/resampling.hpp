#pragma once

#include <vector>

#include "frit/tensor.hpp"

// The filters behind `interpolate`, `grid_sample`, the image transforms and ONNX's Resize.
namespace frit::detail {

// Keys's cubic convolution kernel, at distances up to 1 and from 1 to 2.
template <class Number>
Number cubic_near(const Number& distance, double a) {
  return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
}
template <class Number>
Number cubic_far(const Number& distance, double a) {
  return a * (((distance - 5) * distance + 8) * distance - 4);
}
inline constexpr double pytorch_cubic_a = -0.75;
inline constexpr double pillow_cubic_a = -0.5;

// One axis at another size. Result i lies at `start + i * step` in the source.
struct Resampling {
  std::int64_t from;
  std::int64_t to;
  double start;
  double step;
  bool is_cubic = false;  // Otherwise the filter is a triangle.
  double cubic_a = pytorch_cubic_a;
  double blur = 1;                // Widens the filter, against aliasing.
  bool excludes_outside = false;  // Otherwise the edges repeat.
};

// Pillow's resizing, which is also PyTorch's with `antialias`.
FRIT_API Resampling antialiased(std::int64_t from, std::int64_t to, double step, bool is_cubic);

// For each position of the result, `count` neighbours from `first` on, and their weights.
template <class Weight>
struct Taps {
  std::int64_t count = 0;
  std::vector<std::int64_t> first;
  std::vector<Weight> weights;
};

FRIT_API Taps<double> taps_of(const Resampling& resampling);

// `x` with the axis replaced by two: the results, and the neighbours of each.
FRIT_API Tensor neighbours_of(const Tensor& x, std::int64_t axis, const Taps<double>& taps);

// The result is float32 or float64. `axis` is not negative.
FRIT_API Tensor resample_axis(const Tensor& x, std::int64_t axis, const Resampling& resampling);

}  // namespace frit::detail
