#include "frit/nn/init.hpp"

#include <cmath>
#include <numbers>

#include "frit/autocast.hpp"
#include "frit/random.hpp"
#include "ops/recording/axes.hpp"

namespace frit::nn::init {
namespace {

TensorOptions like(const Parameter& parameter) { return {parameter.dtype(), parameter.device()}; }

TensorOptions wide_like(const Parameter& parameter) { return {widened(parameter.dtype()), parameter.device()}; }

Shape checked_shape(std::string_view op, const Parameter& parameter, std::size_t least, std::size_t most,
                    std::string_view wanted) {
  Shape shape = parameter.shape();
  if (shape.size() < least || shape.size() > most) fail<ShapeError>(op, ": needs ", wanted, ", not shape ", shape);
  return shape;
}

// The inputs of one output if `axis` is 1, the outputs of one input if it is 0.
double fan(const Parameter& parameter, std::size_t axis) {
  const Shape shape = parameter.shape();
  if (shape.size() < 2)
    fail<ShapeError>("init: a parameter of shape ", shape, " has no fan in; it needs two dimensions");
  return static_cast<double>(std::max<std::int64_t>(extent(shape, ~axis_bit(1 - axis)), 1));
}

double kaiming_deviation(const Parameter& parameter, const KaimingOptions& options) {
  return calculate_gain(options.nonlinearity, options.negative_slope) /
         std::sqrt(fan(parameter, options.mode == FanMode::FanIn ? 1 : 0));
}

struct Proposal {
  Tensor values;
  Tensor accepted;
};

// Standard normal draws in [low, high], where `high` is the bound that is farther from 0. Three in ten or more are
// accepted. In a tail or a narrow range they start as exponential ones, at the rate from Robert's paper of 1995.
Proposal propose(const Shape& shape, double low, double high, const TensorOptions& options) {
  if (std::erf(high / std::numbers::sqrt2) - std::erf(low / std::numbers::sqrt2) > 0.6) {
    const Tensor values = randn(shape, options);
    return {values, logical_and(values >= low, values <= high)};
  }
  const double lead = 2 / (low + std::hypot(low, 2));
  const double rate = low + lead;
  const Tensor excess = log1p(rand(shape, options) * std::expm1(-rate * (high - low))) / -rate;
  const double peak = std::min(lead, high - low) - lead;
  return {excess + low, rand(shape, options) <= exp((peak * peak - square(excess - lead)) / 2)};
}

// Gram and Schmidt's method by halves, which leaves nearly all of the work to large matmuls.
Tensor orthonormal_rows(const Tensor& rows) {
  const std::int64_t half = rows.size(0) / 2;
  if (half == 0) return rows / sqrt(sum(square(rows)));
  const Tensor first = orthonormal_rows(rows[Slice{0, half}]);
  const Tensor rest = rows[Slice{half}];
  return concat({first, orthonormal_rows(rest - matmul(matmul(rest, transpose(first)), first))});
}

}  // namespace

void constant(const Parameter& parameter, double value) { parameter.assign(full_like(parameter, value)); }
void zeros(const Parameter& parameter) { constant(parameter, 0); }
void ones(const Parameter& parameter) { constant(parameter, 1); }

void eye(const Parameter& parameter) {
  const Shape shape = checked_shape("eye", parameter, 2, 2, "a matrix");
  parameter.assign(frit::eye(shape[0], shape[1], like(parameter)));
}

void dirac(const Parameter& parameter, std::int64_t groups) {
  const Shape shape = checked_shape("dirac", parameter, 3, 5, "filters with one to three axes after [out, in]");
  if (groups < 1 || shape[0] % groups != 0)
    fail<ValueError>("dirac: ", groups, " groups do not divide ", shape[0], " filters");
  if (numel(shape) == 0) return;
  Indices centre{ellipsis};
  for (std::size_t axis = 2; axis < shape.size(); ++axis) centre.emplace_back(shape[axis] / 2);
  Tensor filters = frit::zeros(shape, like(parameter));
  parameter.assign(filters.set(centre, tile(frit::eye(shape[0] / groups, shape[1], like(parameter)), {groups, 1})));
}

void uniform(const Parameter& parameter, double low, double high) {
  parameter.assign(frit::uniform(parameter.shape(), low, high, like(parameter)));
}

void normal(const Parameter& parameter, double mean, double deviation) {
  parameter.assign(frit::normal(parameter.shape(), mean, deviation, like(parameter)));
}

void trunc_normal(const Parameter& parameter, const TruncNormalOptions& options) {
  const auto [mean, deviation, low, high] = options;
  const double below = (low - mean) / deviation;
  const double above = (high - mean) / deviation;
  if (!(deviation > 0) || !(below < above)) {
    fail<ValueError>("trunc_normal: needs a positive deviation and a range that is not empty, not ", deviation,
                     " and [", low, ", ", high, "] around ", mean);
  }
  const bool mirrored = above < -below;
  const auto draw = [&] {
    return propose(parameter.shape(), mirrored ? -above : below, mirrored ? -below : above, wide_like(parameter));
  };
  Proposal found = draw();
  while (!all(found.accepted).item<bool>()) {
    const Proposal next = draw();
    found = {where(found.accepted, found.values, next.values), logical_or(found.accepted, next.accepted)};
  }
  parameter.assign(clip(mean + found.values * (mirrored ? -deviation : deviation), low, high));
}

void sparse(const Parameter& parameter, double sparsity, double deviation) {
  const Shape shape = checked_shape("sparse", parameter, 2, 2, "a matrix");
  if (!(sparsity >= 0) || sparsity > 1) fail<ValueError>("sparse: the sparsity ", sparsity, " is not between 0 and 1");
  const auto dropped = static_cast<std::int64_t>(std::ceil(sparsity * static_cast<double>(shape[0])));
  const Tensor places = argsort(rand(shape, wide_like(parameter)), 0);
  parameter.assign(where(places < dropped, 0, frit::normal(shape, 0, deviation, like(parameter))));
}

void orthogonal(const Parameter& parameter, double gain) {
  const Shape shape = checked_shape("orthogonal", parameter, 2, max_rank, "two axes or more");
  if (numel(shape) == 0) return;
  const Autocast exact(std::nullopt);
  const std::int64_t columns = numel(shape) / shape[0];
  const Tensor draws = randn({std::min(shape[0], columns), std::max(shape[0], columns)}, wide_like(parameter));
  // One pass loses as many digits as the draws are ill-conditioned, and a second wins them back.
  const Tensor rows = orthonormal_rows(orthonormal_rows(draws)) * gain;
  parameter.assign(reshape(shape[0] > columns ? transpose(rows) : rows, shape));
}

double calculate_gain(Nonlinearity nonlinearity, double negative_slope) {
  switch (nonlinearity) {
    case Nonlinearity::Tanh: return 5.0 / 3;
    case Nonlinearity::ReLU: return std::numbers::sqrt2;
    case Nonlinearity::LeakyReLU: return std::sqrt(2 / (1 + negative_slope * negative_slope));
    case Nonlinearity::SELU: return 0.75;
    default: return 1;
  }
}

void kaiming_uniform(const Parameter& parameter, const KaimingOptions& options) {
  const double bound = std::numbers::sqrt3 * kaiming_deviation(parameter, options);
  uniform(parameter, -bound, bound);
}

void kaiming_normal(const Parameter& parameter, const KaimingOptions& options) {
  normal(parameter, 0, kaiming_deviation(parameter, options));
}

void xavier_normal(const Parameter& parameter, double gain) {
  normal(parameter, 0, gain * std::sqrt(2 / (fan(parameter, 0) + fan(parameter, 1))));
}

void xavier_uniform(const Parameter& parameter, double gain) {
  const double bound = gain * std::sqrt(6 / (fan(parameter, 0) + fan(parameter, 1)));
  uniform(parameter, -bound, bound);
}

}  // namespace frit::nn::init
