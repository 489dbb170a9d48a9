#pragma once

#include "frit/ops/functional.hpp"

// More losses. They follow PyTorch, but the input and the target must have one shape.
namespace frit {

/// The absolute difference.
FRIT_API Tensor l1_loss(const Tensor& input, const Tensor& target, const LossOptions& options = {});

struct SmoothL1Options {
  Reduction reduction = Reduction::Mean;
  double beta = 1;
};

/// d^2 / (2 beta) for a difference below `beta`, otherwise |d| - beta / 2.
FRIT_API Tensor smooth_l1_loss(const Tensor& input, const Tensor& target, const SmoothL1Options& options = {});

struct HuberOptions {
  Reduction reduction = Reduction::Mean;
  double delta = 1;
};

/// d^2 / 2 for a difference below `delta`, otherwise delta * (|d| - delta / 2).
FRIT_API Tensor huber_loss(const Tensor& input, const Tensor& target, const HuberOptions& options = {});

struct NLLOptions {
  Tensor weight = {};                ///< Of each class. The mean is then over the weights of the targets.
  std::int64_t ignore_index = -100;  ///< Targets of this class count for nothing.
  Reduction reduction = Reduction::Mean;
};

/// Minus the log-probabilities [N, C, ...] or [C] at the integer classes [N, ...]. A class out of range raises
/// `IndexError` at the next read.
FRIT_API Tensor nll_loss(const Tensor& input, const Tensor& target, const NLLOptions& options = {});

struct BCEOptions {
  Tensor weight = {};  ///< Of each element; it broadcasts.
  Reduction reduction = Reduction::Mean;
};

/// The cross-entropy of two probabilities, with logarithms of at least -100. One outside [0, 1] raises `IndexError` at
/// the next read. Autocast refuses it.
FRIT_API Tensor binary_cross_entropy(const Tensor& input, const Tensor& target, const BCEOptions& options = {});

struct BCEWithLogitsOptions {
  Tensor weight = {};  ///< Of each element; it broadcasts.
  Reduction reduction = Reduction::Mean;
  Tensor pos_weight = {};  ///< Of the positive examples; it broadcasts.
};

/// `binary_cross_entropy` of sigmoid(logits), which stays accurate for large ones.
FRIT_API Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target,
                                                 const BCEWithLogitsOptions& options = {});

/// `BatchMean` divides the sum by the first size, and so gives the mean divergence of the batch's distributions.
enum class KLDivReduction : std::uint8_t { None, Mean, Sum, BatchMean };

struct KLDivOptions {
  KLDivReduction reduction = KLDivReduction::Mean;
  bool log_target = false;  ///< The target holds log-probabilities too.
};

/// target * (log(target) - input), for log-probabilities `input`.
FRIT_API Tensor kl_div(const Tensor& input, const Tensor& target, const KLDivOptions& options = {});

}  // namespace frit
