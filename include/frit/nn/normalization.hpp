#pragma once

#include "frit/nn/module.hpp"
#include "frit/ops/normalization.hpp"

// Norms as layers, with PyTorch's arguments and state-dict keys.
namespace frit::nn {

struct LayerNormOptions {
  double eps = 1e-5;
  bool elementwise_affine = true;
  bool bias = true;
  std::optional<DType> dtype = {};
  std::optional<Device> device = {};
};

/// `layer_norm` with a weight and a bias of its own.
struct FRIT_API LayerNorm : Module {
  explicit LayerNorm(const Shape& shape, const LayerNormOptions& options = {});
  explicit LayerNorm(std::int64_t size, const LayerNormOptions& options = {}) : LayerNorm(Shape{size}, options) {}

  Shape normalized_shape;
  double eps;
  Parameter weight;
  Parameter bias;
  FRIT_MEMBERS(weight, bias)

  [[nodiscard]] Tensor forward(const Tensor& x) const { return layer_norm(x, normalized_shape, weight, bias, eps); }
};

struct RMSNormOptions {
  std::optional<double> eps = {};
  bool elementwise_affine = true;
  std::optional<DType> dtype = {};
  std::optional<Device> device = {};
};

/// `rms_norm` with a weight of its own.
struct FRIT_API RMSNorm : Module {
  explicit RMSNorm(const Shape& shape, const RMSNormOptions& options = {});
  explicit RMSNorm(std::int64_t size, const RMSNormOptions& options = {}) : RMSNorm(Shape{size}, options) {}

  Shape normalized_shape;
  std::optional<double> eps;
  Parameter weight;
  FRIT_MEMBERS(weight)

  [[nodiscard]] Tensor forward(const Tensor& x) const { return rms_norm(x, normalized_shape, weight, eps); }
};

struct GroupNormOptions {
  double eps = 1e-5;
  bool affine = true;
  std::optional<DType> dtype = {};
  std::optional<Device> device = {};
};

/// `group_norm` with a weight and a bias of its own.
struct FRIT_API GroupNorm : Module {
  GroupNorm(std::int64_t groups, std::int64_t channels, const GroupNormOptions& options = {});

  std::int64_t num_groups;
  double eps;
  Parameter weight;
  Parameter bias;
  FRIT_MEMBERS(weight, bias)

  [[nodiscard]] Tensor forward(const Tensor& x) const { return group_norm(x, num_groups, weight, bias, eps); }
};

struct BatchNormOptions {
  double eps = 1e-5;
  std::optional<double> momentum = 0.1;
  bool affine = true;
  bool track_running_stats = true;
  std::optional<DType> dtype = {};
  std::optional<Device> device = {};
};

struct InstanceNormOptions {
  double eps = 1e-5;
  std::optional<double> momentum = 0.1;
  bool affine = false;
  bool track_running_stats = false;
  std::optional<DType> dtype = {};
  std::optional<Device> device = {};
};

/// What batch and instance norms hold. Without running statistics, evaluation takes them from the input too.
struct FRIT_API RunningNorm : Module {
  double eps;
  std::optional<double> momentum;
  Parameter weight;
  Parameter bias;
  Buffer running_mean;
  Buffer running_var;
  Buffer num_batches_tracked;
  bool track_running_stats;  ///< If it is turned off later, training leaves the statistics as they are.

  void visit_members(MemberVisitor& visitor) override;

 protected:
  RunningNorm(std::int64_t channels, const BatchNormOptions& options);
  [[nodiscard]] Tensor over_batch(const Tensor& x, int axes) const;
  [[nodiscard]] Tensor over_instances(const Tensor& x, int axes) const;

 private:
  [[nodiscard]] RunningStatistics statistics() const;
};

/// `batch_norm` of inputs with `axes` axes after the channels; with 1, also of [N, C].
template <int axes>
struct BatchNorm : RunningNorm {
  explicit BatchNorm(std::int64_t channels, const BatchNormOptions& options = {}) : RunningNorm(channels, options) {}
  FRIT_CALLABLE

  [[nodiscard]] Tensor forward(const Tensor& x) const { return over_batch(x, axes); }
};

/// `instance_norm` of inputs with `axes` axes after the channels. The batch axis may be left out.
template <int axes>
struct InstanceNorm : RunningNorm {
  explicit InstanceNorm(std::int64_t channels, const InstanceNormOptions& options = {})
      : RunningNorm(channels, {options.eps, options.momentum, options.affine, options.track_running_stats,
                               options.dtype, options.device}) {}
  FRIT_CALLABLE

  [[nodiscard]] Tensor forward(const Tensor& x) const { return over_instances(x, axes); }
};

using BatchNorm1d = BatchNorm<1>;
using BatchNorm2d = BatchNorm<2>;
using BatchNorm3d = BatchNorm<3>;
using InstanceNorm1d = InstanceNorm<1>;
using InstanceNorm2d = InstanceNorm<2>;
using InstanceNorm3d = InstanceNorm<3>;

}  // namespace frit::nn
