#pragma once

#include <frit/tensor.hpp>
#include <vector>

namespace frit::aten {

// A sum of gradients of slices that has not been recorded yet. PyTorch pads each with zeros to the whole shape and adds
// them up, which for a loop over `x[t]` is quadratic work. Collected first, they are written side by side.
struct SliceSum {
  // Its first element is at `starts`. The value has the sum's rank and dtype.
  struct Part {
    Shape starts, steps;
    Tensor value;
  };

  static SliceSum of(const Tensor& whole);

  void add(SliceSum other);
  // Makes it a slice of a larger tensor along `axis`, which is new if `inserts`.
  void widen(const Shape& larger, std::size_t axis, std::int64_t start, std::int64_t step, bool inserts);
  // It is stored with its axes in the order of `strides`.
  [[nodiscard]] Tensor total(const Shape& strides) const;

  Shape shape;
  std::vector<Part> parts;
  std::int64_t elements = 0;  // Of the parts.
};

}  // namespace frit::aten
