#include "frit/nn/normalization.hpp"

#include "core/shape.hpp"
#include "core/text.hpp"
#include "frit/ops/creation.hpp"
#include "frit/ops/manipulation.hpp"

namespace frit::nn {

LayerNorm::LayerNorm(const Shape& shape, const LayerNormOptions& options) : normalized_shape(shape), eps(options.eps) {
  check_shape("LayerNorm", shape);
  if (options.elementwise_affine) weight = Parameter(ones(shape, {options.dtype, options.device}));
  if (options.elementwise_affine && options.bias) bias = Parameter(zeros(shape, {options.dtype, options.device}));
}

RMSNorm::RMSNorm(const Shape& shape, const RMSNormOptions& options) : normalized_shape(shape), eps(options.eps) {
  check_shape("RMSNorm", shape);
  if (options.elementwise_affine) weight = Parameter(ones(shape, {options.dtype, options.device}));
}

GroupNorm::GroupNorm(std::int64_t groups, std::int64_t channels, const GroupNormOptions& options)
    : num_groups(groups), eps(options.eps) {
  check_shape("GroupNorm", {channels});
  if (groups < 1 || channels % groups != 0)
    fail<ValueError>("GroupNorm: ", groups, " groups do not divide ", channels, " channels");
  if (!options.affine) return;
  weight = Parameter(ones({channels}, {options.dtype, options.device}));
  bias = Parameter(zeros({channels}, {options.dtype, options.device}));
}

RunningNorm::RunningNorm(std::int64_t channels, const BatchNormOptions& options)
    : eps(options.eps), momentum(options.momentum), track_running_stats(options.track_running_stats) {
  check_shape("BatchNorm", {channels});
  if (options.affine) {
    weight = Parameter(ones({channels}, {options.dtype, options.device}));
    bias = Parameter(zeros({channels}, {options.dtype, options.device}));
  }
  if (!options.track_running_stats) return;
  running_mean = Buffer(zeros({channels}, {options.dtype, options.device}));
  running_var = Buffer(ones({channels}, {options.dtype, options.device}));
  num_batches_tracked = Buffer(zeros({}, {int64, options.device}));
}

void RunningNorm::visit_members(MemberVisitor& visitor) {
  visitor.visit_all("weight, bias, running_mean, running_var, num_batches_tracked", weight, bias, running_mean,
                    running_var, num_batches_tracked);
}

RunningStatistics RunningNorm::statistics() const {
  if (training() && !track_running_stats) return {};
  return {running_mean, running_var, num_batches_tracked};
}

Tensor RunningNorm::over_batch(const Tensor& x, int axes) const {
  if (x.ndim() != axes + 2 && (axes != 1 || x.ndim() != 2))
    fail<ShapeError>("BatchNorm", axes, "d: needs ", axes == 1 ? "2 or " : "", axes + 2, " axes, not shape ",
                     x.shape());
  return batch_norm(x, statistics(), weight, bias, {training() || !running_mean.defined(), momentum, eps});
}

Tensor RunningNorm::over_instances(const Tensor& x, int axes) const {
  if (x.ndim() != axes + 1 && x.ndim() != axes + 2)
    fail<ShapeError>("InstanceNorm", axes, "d: needs ", axes + 1, " or ", axes + 2, " axes, not shape ", x.shape());
  // As in PyTorch, this layer does not count its batches, and without a momentum it leaves the statistics alone.
  const RunningStatistics running = statistics();
  const Tensor result = instance_norm(x.ndim() == axes + 1 ? expand_dims(x, 0) : x, {running.mean, running.var}, weight,
                                      bias, {training() || !running_mean.defined(), momentum.value_or(0), eps});
  return reshape(result, x.shape());
}

}  // namespace frit::nn
