#pragma once

#include <optional>

#include "frit/parameter.hpp"

// Norms, as in PyTorch. A weight or a bias may be undefined.
namespace frit {

/// Gives the last axes, of shape `normalized_shape`, mean 0 and variance 1; then scales and shifts them by `weight` and
/// `bias` if they are defined.
FRIT_API Tensor layer_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight = {},
                           const Tensor& bias = {}, double eps = 1e-5);
/// Divides the last axes by their root mean square. `eps` is by default the epsilon of the dtype that it computes in.
FRIT_API Tensor rms_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight = {},
                         std::optional<double> eps = {});

/// Normalizes each of `groups` sets of channels in each example of [N, C, ...]. Weight and bias have the shape [C].
FRIT_API Tensor group_norm(const Tensor& x, std::int64_t groups, const Tensor& weight = {}, const Tensor& bias = {},
                           double eps = 1e-5);

/// The variables in which a norm keeps each channel's mean and unbiased variance, and its count of batches. Any may be
/// undefined, but evaluation needs the first two.
struct RunningStatistics {
  Parameter mean = {};
  Parameter var = {};
  Parameter batches = {};
};

struct RunningNormOptions {
  bool training = false;                 ///< Takes the statistics from the input, and updates the running ones.
  std::optional<double> momentum = 0.1;  ///< A batch's share in an update. Without one, all batches weigh the same.
  double eps = 1e-5;
};

/// Normalizes each channel of [N, C, ...] over the whole batch.
FRIT_API Tensor batch_norm(const Tensor& x, const RunningStatistics& running, const Tensor& weight = {},
                           const Tensor& bias = {}, const RunningNormOptions& options = {});
/// Normalizes each channel of each example of [N, C, ...].
FRIT_API Tensor instance_norm(const Tensor& x, const RunningStatistics& running = {}, const Tensor& weight = {},
                              const Tensor& bias = {}, const RunningNormOptions& options = {.training = true});

}  // namespace frit
