#pragma once

#include "frit/models/model.hpp"

namespace frit::models {

// The sum of the cross-entropies with which a language model predicts `targets` at `places`, which count through all
// rows. It never holds more than a slice of the logits. `trained` includes whatever is trained of the head.
Tensor summed_token_loss(Model& model, const std::vector<Parameter>& trained, const Inputs& inputs,
                         const Tensor& places, const Tensor& targets);

}  // namespace frit::models
