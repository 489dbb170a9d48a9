#pragma once

#include <functional>

#include "frit/tensor.hpp"

namespace frit::ops {

// Applies `reduce` to the rows of `a` [..., m, d] and `b` [..., n, d], shaped [..., m, 1, d] and [..., 1, n, d], and so
// gets [..., m, n]. The terms fuse into the reduction. Large problems go in bands of rows that one kernel can count.
Tensor pairwise(const Tensor& a, const Tensor& b, const std::function<Tensor(const Tensor&, const Tensor&)>& reduce);

}  // namespace frit::ops
