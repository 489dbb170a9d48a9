#pragma once

#include "frit/tensor.hpp"
#include "graph/node.hpp"

namespace frit::ops {

// Whether it is a view whose columns are contiguous, and whose rows are not.
bool is_column_major(const Tensor& matrix);

struct MatmulForm {
  bool tf32, transposes_right;
};
// If the node is a matmul. A third input is its bias.
std::optional<MatmulForm> matmul_form(const graph::Node& node);

// `matmul`, which neither autocast nor TF32 rounds.
Tensor exact_matmul(const Tensor& a, const Tensor& b);

}  // namespace frit::ops
