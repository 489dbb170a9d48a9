#pragma once

#include "frit/tensor.hpp"
#include "graph/node.hpp"

// Parts of a tensor that are given as a layout over its row-major order.
namespace frit::ops {

bool has_tensor(const Indices& indices);

// The part of `layout` that an index without tensors picks.
graph::Layout indexed(const graph::Layout& layout, const Indices& indices);

// Whether it may show an element twice.
bool may_overlap(const graph::Layout& layout);

Tensor strided(const Tensor& x, const graph::Layout& region);

// `x` with `source`, which has the region's shape, in a region that does not overlap itself.
Tensor with_strided(const Tensor& x, const graph::Layout& region, const Tensor& source);

}  // namespace frit::ops
