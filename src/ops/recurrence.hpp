#pragma once

#include "frit/tensor.hpp"

namespace frit::ops {

// One direction of one layer of an LSTM or a GRU, with checked shapes.
struct Recurrence {
  Tensor input;  // [steps, batch, features].
  Tensor h;      // [batch, size].
  Tensor c;      // [batch, hidden size]; undefined for a GRU.
  Tensor weight_ih;
  Tensor weight_hh;
  Tensor bias_ih;    // May be undefined,
  Tensor bias_hh;    // as may this
  Tensor weight_hr;  // and an LSTM's projection.
};

struct RecurrenceResult {
  Tensor output;  // Each step's h, in the order of the input.
  Tensor c;       // After the step that came last.
};

// Goes through the sequence, from its end if `reversed`.
RecurrenceResult recur(const Recurrence& layer, bool reversed);

}  // namespace frit::ops
