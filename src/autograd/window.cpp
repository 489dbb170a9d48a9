#include "autograd/window.hpp"

#include "ops/array/indexed.hpp"
#include "ops/array/strided.hpp"
#include "ops/recording/record.hpp"

namespace frit::autograd {
namespace {

// A value that is the same along a broadcast axis is written once.
void drop_repeats(graph::Layout& region, Tensor& value) {
  const Strides strides = layout_of(*ops::node_of(value)).strides;
  for (std::int64_t axis = 0; axis < value.ndim(); ++axis) {
    if (region.strides[axis] != 0 || strides[axis] != 0 || region.shape[axis] <= 1) continue;
    region.shape[axis] = 1;
    value = value[ops::at_axis(axis, Slice{0, 1})];
  }
}

}  // namespace

Tensor Window::read(const Tensor& base) const {
  const Tensor shown = ops::strided(base, layout);
  return part == Part::Whole ? shown : part == Part::Real ? real(shown) : imag(shown);
}

Tensor Window::written(const Tensor& base, Tensor value) const {
  if (numel(layout.shape) == 0) return base;
  graph::Layout region = layout;
  drop_repeats(region, value);
  if (ops::may_overlap(region))
    fail<ValueError>(
        "cannot write to a view that may show an element several times, as those of expand, broadcast_to "
        "and unfold do; clone() it first");
  if (part != Part::Whole) {
    const Tensor old = ops::strided(base, region);
    value = part == Part::Real ? make_complex(value, imag(old)) : make_complex(real(old), value);
  }
  return ops::with_strided(base, region, value);
}

}  // namespace frit::autograd
