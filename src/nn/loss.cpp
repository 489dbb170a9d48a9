#include "frit/nn/loss.hpp"

namespace frit::nn {
namespace {

Buffer buffer_of(const Tensor& weight) { return weight.defined() ? Buffer(weight) : Buffer(); }

}  // namespace

CrossEntropyLoss::CrossEntropyLoss(const CrossEntropyOptions& options)
    : weight(buffer_of(options.weight)),
      ignore_index(options.ignore_index),
      reduction(options.reduction),
      label_smoothing(options.label_smoothing) {}

NLLLoss::NLLLoss(const NLLOptions& options)
    : weight(buffer_of(options.weight)), ignore_index(options.ignore_index), reduction(options.reduction) {}

BCELoss::BCELoss(const BCEOptions& options) : weight(buffer_of(options.weight)), reduction(options.reduction) {}

BCEWithLogitsLoss::BCEWithLogitsLoss(const BCEWithLogitsOptions& options)
    : weight(buffer_of(options.weight)), reduction(options.reduction), pos_weight(buffer_of(options.pos_weight)) {}

}  // namespace frit::nn
