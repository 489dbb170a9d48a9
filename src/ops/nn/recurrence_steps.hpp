#pragma once

#include "ops/recording/operation_with.hpp"

// A whole sequence is one node, and so is its gradient; their lowerings unroll the steps.
namespace frit::ops {

struct SequenceAttributes {
  bool reversed;
  bool tf32;
  DType factor_dtype;  // Of the matmuls.
};

using SequenceOp = OperationWith<SequenceAttributes>;

// From the projected input, h, c, weight_hh and perhaps weight_hr to the output, the last c, and what the gradient
// reads: the four gates and c of each step.
extern const SequenceOp lstm_op;

// From the projected input, h, weight_hh and perhaps bias_hh to the output, and what the gradient reads: the three
// gates of each step, and the state's share of the last.
extern const SequenceOp gru_op;

// From the gradients of the output and the last c, the four gates, each step's c, the first c, weight_hh and perhaps
// weight_hr to the gradients of the gates' sums, the first h, the first c, and with a projection each step's h.
extern const SequenceOp lstm_gradient;

// From the output's gradient, the output, the four values kept, the first h and weight_hh to the gradients of the
// input's share of the gates, the first h and the state's share.
extern const SequenceOp gru_gradient;

}  // namespace frit::ops
