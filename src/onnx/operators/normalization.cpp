#include "onnx/operators/normalization.hpp"

#include <algorithm>

#include "onnx/operators/windows.hpp"

namespace frit::onnx::importer {
namespace {

double epsilon_of(const NodeContext& c) { return c.real("epsilon", 1e-5F); }

// While a trainable model is in training mode, its running statistics follow the batches as PyTorch's do.
std::optional<RunningStatistics> running_variables(const NodeContext& c) {
  const auto& variables = c.frame().buffers;
  const auto mean = std::ranges::find(variables, c.step().inputs[3], &std::pair<Slot, Parameter>::first);
  const auto var = std::ranges::find(variables, c.step().inputs[4], &std::pair<Slot, Parameter>::first);
  if (mean == variables.end() || var == variables.end()) return {};
  return RunningStatistics{mean->second, var->second};
}

Value run_batch_norm(NodeContext& c) {
  if (!c.flag("spatial", true)) fail<ValueError>("frit does not support spatial = 0");
  const Tensor given = c.ranked(0, 1, max_rank);
  const Tensor x = given.ndim() == 1 ? expand_dims(given, 1) : given;
  const double momentum = c.real("momentum", 0.9F);
  const bool has_training_outputs = c.flag("training_mode");
  if (const auto variables = running_variables(c); variables && !has_training_outputs)
    return reshape(batch_norm(x, *variables, c[1], c[2], {true, 1 - momentum, epsilon_of(c)}), given.shape());
  for (std::size_t i = 1; i < 5; ++i) {
    if (c.shape(i) != Shape{x.size(1)})
      fail<ShapeError>("input ", i, " of shape ", c.shape(i), " does not fit shape ", x.shape());
  }
  Tensor means = wide(c[3]);
  Tensor variances = wide(c[4]);
  if (has_training_outputs) {
    Shape others = axes_in({}, x.ndim());
    others.erase(others.begin() + 1);
    means = mean(wide(x), as_axes(others));
    variances = var(wide(x), as_axes(others));
    c.set(1, (c[3] * momentum + means * (1 - momentum)).to(c.value(3).dtype()));
    c.set(2, (c[4] * momentum + variances * (1 - momentum)).to(c.value(4).dtype()));
  }
  const auto channels = [&](const Tensor& values) { return along(wide(values), 1, x.ndim()); };
  const Tensor factor = channels(c[1]) * rsqrt(channels(variances) + epsilon_of(c));
  return reshape(((wide(x) - channels(means)) * factor + channels(c[2])).to(x.dtype()), given.shape());
}

Value run_layer_norm(NodeContext& c) {
  const Tensor x = c[0];
  const std::int64_t first = axis_in(c.integer("axis", -1), x.ndim());
  const Axes axes = as_axes(part_of(axes_in({}, x.ndim()), first));
  const DType stash = c.element("stash_type", element_of(float32)).dtype;
  if (c.wants(1)) c.set(1, mean(wide(x), axes, {true}).to(stash));
  if (c.wants(2)) c.set(2, rsqrt(var(wide(x), axes, {.keepdims = true}) + epsilon_of(c)).to(stash));
  return normalized(x, first, true, c[1], c.optional(2), epsilon_of(c));
}

Value run_rms_norm(NodeContext& c) {
  const std::int64_t first = axis_in(c.integer("axis", -1), c.rank(0));
  return normalized(c[0], first, false, c[1], {}, epsilon_of(c)).to(c.value(1).dtype());
}

Value run_instance_norm(NodeContext& c) {
  const Tensor x = c.ranked(0, 2, max_rank);
  return group_norm(x, x.size(1), c[1], c[2], epsilon_of(c));
}

Value run_group_norm(NodeContext& c) {
  const Tensor x = c.ranked(0, 2, max_rank);
  const std::int64_t groups = positive("num_groups", c.integer("num_groups"));
  // Opset 18 had one scale and one bias for each group.
  const auto channels = [&](std::size_t i) {
    return c.shape(i) == Shape{groups} ? repeated(c[i], 0, x.size(1) / groups) : c[i];
  };
  return group_norm(x, groups, channels(1), channels(2), epsilon_of(c));
}

Value run_lp_norm(NodeContext& c) {
  const Tensor x = wide(c[0]);
  const std::int64_t p = c.integer("p", 2);
  if (p != 1 && p != 2) fail<ValueError>("p must be 1 or 2, not ", p);
  const Tensor total = sum(p == 1 ? abs(x) : square(x), c.integer("axis", -1), {true});
  const Tensor divisor = where(total == 0, 1, total);
  return (x / (p == 1 ? divisor : sqrt(divisor))).to(c.value(0).dtype());
}

Value run_mean_variance_norm(NodeContext& c) {
  const Tensor x = wide(c[0]);
  const Axes axes = as_axes(axes_in(c.has_attribute("axes") ? c.integers("axes") : Shape{0, 2, 3}, x.ndim()));
  const Tensor centred = x - mean(x, axes, {true});
  return (centred / (sqrt(mean(square(centred), axes, {true})) + c.real("epsilon", 1e-9F))).to(c.value(0).dtype());
}

Value run_lrn(NodeContext& c) {
  const Tensor x = wide(c.ranked(0, 2, max_rank));
  const std::int64_t size = positive("size", c.integer("size"));
  const Tensor windows = windows_of(moveaxis(square(x), 1, -1), {{size, 1, 1, (size - 1) / 2, size / 2}}, 0);
  const Tensor means = moveaxis(mean(windows, -1), -1, 1);
  return (x / pow(means * c.real("alpha", 1e-4F) + c.real("bias", 1), c.real("beta", 0.75))).to(c.value(0).dtype());
}

constexpr Operator table[]{
    {"BatchNormalization", run_batch_norm, 5, 5, "epsilon momentum spatial training_mode", Layer},
    {"GroupNormalization", run_group_norm, 3, 3, "epsilon num_groups! stash_type", Layer},
    {"InstanceNormalization", run_instance_norm, 3, 3, "epsilon", Layer},
    {"LRN", run_lrn, 1, 1, "alpha beta bias size!"},
    {"LayerNormalization", run_layer_norm, 2, 3, "axis epsilon stash_type", Layer},
    {"LpNormalization", run_lp_norm, 1, 1, "axis p"},
    {"MeanVarianceNormalization", run_mean_variance_norm, 1, 1, "axes epsilon"},
    {"RMSNormalization", run_rms_norm, 2, 2, "axis epsilon stash_type", Layer},
};

}  // namespace

Tensor normalized(const Tensor& x, std::int64_t first, bool centres, const Tensor& weight, const Tensor& bias,
                  double epsilon) {
  const Shape shape = part_of(x.shape(), first);
  const auto fits = [&](const Tensor& given) { return !given.defined() || given.shape() == shape; };
  if (fits(weight) && fits(bias)) {
    if (centres) return layer_norm(x, shape, weight, bias, epsilon);
    if (!bias.defined()) return rms_norm(x, shape, weight, epsilon);
  }
  Tensor result = centres ? layer_norm(x, shape, {}, {}, epsilon) : rms_norm(x, shape, {}, epsilon);
  if (weight.defined()) result = result * weight;
  return bias.defined() ? result + bias : result;
}

// The largest term is 1, which is left out of the sum so that it does not swallow the others.
Tensor exact_log_softmax(const Tensor& x, std::int64_t axis) {
  if (x.numel() == 0 || !is_floating(x.dtype())) return log_softmax(x, axis);
  const Tensor shifted = wide(x) - max(wide(x).detach(), axis, {true});
  const Tensor is_largest = shifted == 0;
  const Tensor ties = sum(is_largest.to(shifted.dtype()), axis, {true}) - 1;
  return (shifted - log1p(sum(where(is_largest, expm1(shifted), exp(shifted)), axis, {true}) + ties)).to(x.dtype());
}

Operators normalization_operators() { return table; }

}  // namespace frit::onnx::importer
