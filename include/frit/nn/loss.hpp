#pragma once

#include "frit/nn/module.hpp"
#include "frit/ops/loss.hpp"

// Losses as layers. Their weights are buffers, which move with them.
namespace frit::nn {

/// `mse_loss` as a layer.
struct MSELoss : Module {
  MSELoss() = default;
  explicit MSELoss(const LossOptions& given) : options(given) {}

  LossOptions options;
  FRIT_MEMBERS()

  [[nodiscard]] Tensor forward(const Tensor& input, const Tensor& target) const {
    return mse_loss(input, target, options);
  }
};

/// `l1_loss` as a layer.
struct L1Loss : Module {
  L1Loss() = default;
  explicit L1Loss(const LossOptions& given) : options(given) {}

  LossOptions options;
  FRIT_MEMBERS()

  [[nodiscard]] Tensor forward(const Tensor& input, const Tensor& target) const {
    return l1_loss(input, target, options);
  }
};

/// `smooth_l1_loss` as a layer.
struct SmoothL1Loss : Module {
  SmoothL1Loss() = default;
  explicit SmoothL1Loss(const SmoothL1Options& given) : options(given) {}

  SmoothL1Options options;
  FRIT_MEMBERS()

  [[nodiscard]] Tensor forward(const Tensor& input, const Tensor& target) const {
    return smooth_l1_loss(input, target, options);
  }
};

/// `huber_loss` as a layer.
struct HuberLoss : Module {
  HuberLoss() = default;
  explicit HuberLoss(const HuberOptions& given) : options(given) {}

  HuberOptions options;
  FRIT_MEMBERS()

  [[nodiscard]] Tensor forward(const Tensor& input, const Tensor& target) const {
    return huber_loss(input, target, options);
  }
};

/// `kl_div` as a layer.
struct KLDivLoss : Module {
  KLDivLoss() = default;
  explicit KLDivLoss(const KLDivOptions& given) : options(given) {}

  KLDivOptions options;
  FRIT_MEMBERS()

  [[nodiscard]] Tensor forward(const Tensor& input, const Tensor& target) const {
    return kl_div(input, target, options);
  }
};

/// `cross_entropy` as a layer.
struct FRIT_API CrossEntropyLoss : Module {
  CrossEntropyLoss() : CrossEntropyLoss(CrossEntropyOptions()) {}
  explicit CrossEntropyLoss(const CrossEntropyOptions& options);

  Buffer weight;
  std::int64_t ignore_index;
  Reduction reduction;
  double label_smoothing;
  FRIT_MEMBERS(weight)

  [[nodiscard]] Tensor forward(const Tensor& input, const Tensor& target) const {
    return cross_entropy(input, target, {weight, ignore_index, reduction, label_smoothing});
  }
};

/// `nll_loss` as a layer.
struct FRIT_API NLLLoss : Module {
  NLLLoss() : NLLLoss(NLLOptions()) {}
  explicit NLLLoss(const NLLOptions& options);

  Buffer weight;
  std::int64_t ignore_index;
  Reduction reduction;
  FRIT_MEMBERS(weight)

  [[nodiscard]] Tensor forward(const Tensor& input, const Tensor& target) const {
    return nll_loss(input, target, {weight, ignore_index, reduction});
  }
};

/// `binary_cross_entropy` as a layer.
struct FRIT_API BCELoss : Module {
  BCELoss() : BCELoss(BCEOptions()) {}
  explicit BCELoss(const BCEOptions& options);

  Buffer weight;
  Reduction reduction;
  FRIT_MEMBERS(weight)

  [[nodiscard]] Tensor forward(const Tensor& input, const Tensor& target) const {
    return binary_cross_entropy(input, target, {weight, reduction});
  }
};

/// `binary_cross_entropy_with_logits` as a layer.
struct FRIT_API BCEWithLogitsLoss : Module {
  BCEWithLogitsLoss() : BCEWithLogitsLoss(BCEWithLogitsOptions()) {}
  explicit BCEWithLogitsLoss(const BCEWithLogitsOptions& options);

  Buffer weight;
  Reduction reduction;
  Buffer pos_weight;
  FRIT_MEMBERS(weight, pos_weight)

  [[nodiscard]] Tensor forward(const Tensor& input, const Tensor& target) const {
    return binary_cross_entropy_with_logits(input, target, {weight, reduction, pos_weight});
  }
};

}  // namespace frit::nn
