// The norms that keep running statistics.

#include "autograd/variable.hpp"
#include "frit/autocast.hpp"
#include "ops/nn/channel_statistics.hpp"
#include "ops/nn/normalization.hpp"
#include "ops/recording/axes.hpp"
#include "ops/recording/draws.hpp"
#include "ops/recording/faults.hpp"
#include "ops/recording/formula_op.hpp"
#include "ops/recording/tracer.hpp"

namespace frit {
namespace {

using kernel::Formula;
using kernel::Prim;
using namespace ops;

AxisMask all_but_channels(const Shape& shape) { return (axis_bit(shape.size()) - 1) & ~axis_bit(1); }

enum Statistic : std::uint8_t { Result, Mean, Scale, ReciprocalDeviation, BatchMean, BatchVariance };

// A matmul's mean is that of its left factor, times the right one. A guess from those is known before the matmul has
// run, so the statistics can be summed in its epilogue. A far wider left factor costs more to read than that saves.
Value guess_mean(Builder& builder, const Value& x, DType wide) {
  static const Formula product(Prim::Multiply);
  static const Formula sum(Prim::Add);
  const AxisMask axes = all_but_channels(x.shape);
  const std::optional<Values> factors = builder.factors_of(x, 1);
  if (!factors || (*factors)[0].shape[1] > 2 * x.shape[1]) return rough_mean(builder, x, axes, wide);
  const Value left = for_later_kernels(builder, rough_mean(builder, (*factors)[0], axis_bit(0), wide));
  Value guess = builder.reduce(Prim::Add, axis_bit(0), product, wide, {permute(left, {1, 0}), (*factors)[1]});
  if (factors->size() > 2) guess = builder.map(sum, wide, {guess, factors->back()});
  // It is rounded as x is, so that it equals a constant channel.
  return for_later_kernels(builder, builder.reshape(builder.cast(guess, x.dtype), reduced_shape(x.shape, axes)));
}

// x, weight, bias -> each `Statistic`.
Values lower_forward(Builder& builder, const Call& call) {
  static const Formula difference(Prim::Subtract);
  static const Formula product(Prim::Multiply);
  static const Formula squared("x, guess", "(x - guess) * (x - guess)");
  static const Formula corrected("guess, total, count", "guess + total / count");
  static const Formula spread("squares, total, count", "d = total / count; maximum(squares / count - d * d, 0)");
  // A variance that has overflowed gives NaN, not zeros.
  static const Formula reciprocal_deviation("variance, eps", "1 / sqrt(variance + eps) + (variance - variance)");
  static const Formula normalized("x, mean, scale, bias", "(x - mean) * scale + bias");
  const Value& x = call.inputs[0];
  const DType wide = widened(call.dtype);
  const AxisMask axes = all_but_channels(x.shape);
  const Value count = builder.constant(extent(x.shape, axes));
  const Value guess = guess_mean(builder, x, wide);
  const Value total = builder.reduce(Prim::Add, axes, difference, wide, {x, guess});
  const Value squares = builder.reduce(Prim::Add, axes, squared, wide, {x, guess});
  const Value batch_mean = builder.map(corrected, wide, {guess, total, count});
  const Value variance = builder.map(spread, wide, {squares, total, count});
  const Value reciprocal = builder.map(reciprocal_deviation, wide, {variance, call.scalars[0]});
  const Value mean = for_later_kernels(builder, batch_mean);
  const Value scale = for_later_kernels(builder, builder.map(product, wide, {reciprocal, call.inputs[1]}));
  return {builder.map(normalized, call.dtype, {x, mean, scale, call.inputs[2]}),
          mean,
          scale,
          reciprocal,
          batch_mean,
          variance};
}

// The result's gradient, x, mean, scale, reciprocal deviation -> the gradients of x, weight and bias.
Values lower_gradient(Builder& builder, const Call& call) {
  static const Formula product(Prim::Multiply);
  static const Formula quotient(Prim::Divide);
  static const Formula projected("g, x, mean", "g * (x - mean)");
  static const Formula slope_of("of_weight, reciprocal, count", "of_weight * reciprocal / count");
  static const Formula gradient("g, x, mean, scale, level, slope", "scale * (g - level - (x - mean) * slope)");
  const Values& in = call.inputs;
  const DType wide = widened(call.dtype);
  const AxisMask axes = all_but_channels(call.shape);
  const Value count = builder.constant(extent(call.shape, axes));
  const Value of_bias = builder.reduce(Prim::Add, axes, Formula::copy(), wide, {in[0]});
  const Value of_weight =
      builder.map(product, wide, {builder.reduce(Prim::Add, axes, projected, wide, {in[0], in[1], in[2]}), in[4]});
  const Value level = for_later_kernels(builder, builder.map(quotient, wide, {of_bias, count}));
  const Value slope = for_later_kernels(builder, builder.map(slope_of, wide, {of_weight, in[4], count}));
  return {builder.map(gradient, call.dtype, {in[0], in[1], in[2], in[3], level, slope}), of_weight, of_bias};
}

constexpr Operation forward_op{{.name = "batch_norm", .traced_as = TracedAs::BatchNorm}, lower_forward};
constexpr Operation gradient_op{{"batch_norm gradient"}, lower_gradient};

// What both norms check and prepare.
struct Channels {
  Channels(std::string_view name, const Tensor& input, const RunningStatistics& variables, const Tensor& scale,
           const Tensor& shift, const RunningNormOptions& given)
      : op(name), x(input), running(variables), options(given), count(channels_of(op, x)) {
    const Tensor mean = running.mean;
    const Tensor var = running.var;
    dtype = check_norm(op, x, {count}, {scale, shift, mean, var}, options.eps);
    if (mean.defined() != var.defined() || (!mean.defined() && !options.training))
      fail<ValueError>(op, ": needs both a running mean and a running variance; only training can do without");
    if (options.training && mean.defined() && !options.momentum && !running.batches.defined())
      fail<ValueError>(op, ": without a momentum, the running statistics need a count of batches");
    given_weight = scale;
    given_bias = shift;
    weight = spread(scale, 1);
    bias = spread(shift, 0);
  }

  [[nodiscard]] Tensor spread(const Tensor& vector, double otherwise) const {
    return along_axis(vector.defined() ? vector : full({count}, otherwise, beside(x, widened(dtype))), 1, x.ndim());
  }

  [[nodiscard]] Tensor with_running_statistics() const {
    static constexpr Op running_norm{.name = "running norm", .traced_as = TracedAs::RunningNorm};
    const auto describe = [&] {
      return TracedCall({x, given_weight, given_bias, running.mean, running.var}, {}, {options.eps});
    };
    return traced(running_norm, describe, [&] {
      static const FormulaOp normalized("batch_norm", kernel::Accepts::Floats, "x, mean, variance, weight, bias, eps",
                                        "(x - mean) * (weight / sqrt(variance + eps)) + bias");
      return normalized(x, spread(running.mean, 0), spread(running.var, 1), weight, bias, options.eps).to(dtype);
    });
  }

  // The elements that each statistic is taken from.
  [[nodiscard]] std::int64_t samples(AxisMask axes) const {
    const std::int64_t found = extent(x.shape(), axes);
    if (found == 1)
      fail<ShapeError>(op, ": training needs more than one value for each channel, not shape ", x.shape());
    return found;
  }

  // A function under `checkpoint` runs twice, and its batch counts once.
  [[nodiscard]] bool tracks() const { return running.mean.defined() && !DrawLog::is_replaying(); }

  void track(const Tensor& mean, const Tensor& variance, std::int64_t samples) const {
    const NoGrad guard;
    std::vector<autograd::VariableWrite> writes;
    const auto update = [&](const Parameter& variable, const Tensor& value) {
      autograd::stage_write(writes, variable, tracer::is_present() ? value : unless_failed(variable, value, mean));
    };
    if (running.batches.defined()) update(running.batches, running.batches + 1);
    const Tensor evenly = options.momentum ? Tensor() : 1 / (running.batches + 1).to(mean.dtype());
    const auto blend = [&](const Parameter& variable, const Tensor& batch) {
      const Tensor old = variable.value().to(batch.dtype());
      const Tensor blended = options.momentum ? old * (1 - *options.momentum) + flatten(batch) * *options.momentum
                                              : old * (1 - evenly) + flatten(batch) * evenly;
      update(variable, blended.to(variable.dtype()));
    };
    blend(running.mean, mean);
    blend(running.var, variance * (static_cast<double>(samples) / static_cast<double>(samples - 1)));
    autograd::update_variables(writes);
  }

  std::string_view op;
  const Tensor& x;
  const RunningStatistics& running;
  const RunningNormOptions& options;
  std::int64_t count;
  DType dtype = float32;
  Tensor weight, bias;
  Tensor given_weight, given_bias;
};

Tensor gradient_of(const autograd::Backward& backward, double eps) {
  const Tensor& g = backward.grad;
  const std::span<const Tensor> saved = backward.saved;
  const DType wide = widened(g.dtype());
  if (is_grad_enabled()) {
    if (backward.input == 2) return g;
    return autograd::gradient_through(backward, {saved[0], saved[1]}, [&](const Tensors& in) {
      const std::vector<std::int64_t> axes = axes_in(all_but_channels(g.shape()), g.ndim());
      const Tensor centred = in[0].to(wide) - mean(in[0].to(wide), axes, {true});
      return centred * rsqrt(mean(square(centred), axes, {true}) + eps) * in[1];
    });
  }
  if (backward.memo.empty()) {
    const Record::Part of_channels{saved[1].shape(), wide};
    backward.memo = Record(gradient_op, g.shape(), g.dtype())
                        .inputs({g, saved[0], saved[2], saved[3], saved[4]})
                        .submit_tuple({{g.shape(), g.dtype()}, of_channels, of_channels});
  }
  return backward.memo[backward.input];
}

}  // namespace

Tensor batch_norm(const Tensor& x, const RunningStatistics& running, const Tensor& weight, const Tensor& bias,
                  const RunningNormOptions& options) {
  const Channels in("batch_norm", x, running, weight, bias, options);
  if (!options.training || x.numel() == 0) return in.with_running_statistics();
  const std::int64_t samples = in.samples(all_but_channels(x.shape()));
  std::vector<Record::Part> parts(BatchVariance + 1, {in.weight.shape(), widened(in.dtype)});
  parts[Result] = {x.shape(), in.dtype};
  const Tensors found =
      Record(forward_op, x.shape(), in.dtype).inputs({x, in.weight, in.bias}).scalar(options.eps).submit_tuple(parts);
  if (in.tracks()) in.track(found[BatchMean], found[BatchVariance], samples);
  return autograd::differentiable(
      "batch_norm", found[Result], {x, in.weight, in.bias},
      {x, in.weight, found[Mean], found[Scale], found[ReciprocalDeviation]},
      [eps = options.eps](const autograd::Backward& backward) { return gradient_of(backward, eps); });
}

Tensor instance_norm(const Tensor& x, const RunningStatistics& running, const Tensor& weight, const Tensor& bias,
                     const RunningNormOptions& options) {
  const Channels in("instance_norm", x, running, weight, bias, options);
  if (!options.training || x.numel() == 0) return in.with_running_statistics();
  const AxisMask pixels = all_but_channels(x.shape()) & ~axis_bit(0);
  const std::int64_t samples = in.samples(pixels);
  const Autocast off(std::nullopt);
  Tensor result = group_norm(x, in.count, weight, bias, options.eps).to(in.dtype);
  if (in.tracks()) {
    const Tensor wide = x.detach().to(widened(in.dtype));
    const std::vector<std::int64_t> axes = axes_in(pixels, x.ndim());
    in.track(mean(mean(wide, axes), 0), mean(var(wide, axes), 0), samples);
  }
  return result;
}

}  // namespace frit
