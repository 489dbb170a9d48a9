#pragma once

#include <cstdint>

#include "frit/tensor.hpp"
#include "graph/node.hpp"

namespace frit::autograd {

// The elements of a base that a view shows.
struct Window {
  enum class Part : std::uint8_t { Whole, Real, Imaginary };

  [[nodiscard]] Tensor read(const Tensor& base) const;
  // `base` with `value`, which has the window's shape, in the window. Raises if the window shows an element twice.
  [[nodiscard]] Tensor written(const Tensor& base, Tensor value) const;

  graph::Layout layout;  // Over the row-major order of the base.
  Part part = Part::Whole;
};

}  // namespace frit::autograd
