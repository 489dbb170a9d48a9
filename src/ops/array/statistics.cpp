#include <cmath>
#include <limits>

#include "frit/autocast.hpp"
#include "ops/array/indexed.hpp"
#include "ops/array/scaling.hpp"
#include "ops/array/scan.hpp"
#include "ops/recording/formula_op.hpp"

namespace frit {
namespace {

using namespace ops;

constexpr double nan = std::numeric_limits<double>::quiet_NaN();

// The central moment of `power` over that power of the deviation.
struct StandardMoment {
  StandardMoment(std::string_view op, const Tensor& x, const Axes& axes, int power, bool keepdims) {
    require_real(op, x);
    const AxisMask mask = normalize_axes(op, axes, x.shape().size());
    const Tensor given = x.to(widened(inexact(x.dtype())));
    const Tensor wide = given / unit_of(given, axes);
    const Tensor centre = mean(wide, axes, {true});
    const Tensor squares = square(wide - centre);
    const Tensor variance = mean(squares, axes, {true});
    const Tensor moment = mean(squares * (power == 3 ? wide - centre : squares), axes, {true});
    // A spread below the mean's own rounding error means that all elements are equal.
    const Tensor is_flat = variance <= square(centre * finfo(wide.dtype()).eps);
    value = reshape(where(is_flat, nan, moment / (variance * (power == 3 ? sqrt(variance) : variance))),
                    reduced_shape(x.shape(), mask, keepdims));
    count = static_cast<double>(extent(x.shape(), mask));
  }

  Tensor value;
  double count;
};

// Sorts the reduced axes as one last axis.
Tensor sorted_rows(std::string_view op, const Tensor& x, AxisMask mask) {
  require_real(op, x);
  if (extent(x.shape(), mask) == 0)
    fail<ShapeError>(op, ": there is nothing to choose from along an empty axis of shape ", x.shape());
  return sort(joined_last(x, mask));
}

Tensor quantiles(std::string_view op, const Tensor& x, const Operand& q, double whole, const Axes& axes,
                 const QuantileOptions& options) {
  static const FormulaOp between("quantile", kernel::Accepts::Floats, "a, b, t",
                                 "where((t == 0) | (a == b), a, where(abs(b - a) < inf, where(t < 0.5, a + (b - a) * "
                                 "t, b - (b - a) * (1 - t)), a * (1 - t) + b * t))",
                                 {"g * (1 - t)", "g * t"});
  if (autograd::is_recorded({q.tensor()})) fail<AutogradError>(op, ": there is no gradient for q; detach it");
  const AxisMask mask = normalize_axes(op, axes, rank_of(op, x));
  const Tensor rows = sorted_rows(op, x, mask);
  std::vector<std::int64_t> below;
  std::vector<std::int64_t> above;
  std::vector<double> fractions;
  for (const double share : q.is_number() ? std::vector{q.number().as<double>()} : q.tensor().to_vector<double>()) {
    if (std::isnan(share) || share < 0 || share > whole)
      fail<ValueError>(op, ": ", share, " is not between 0 and ", whole);
    double place = share / whole * static_cast<double>(rows.size(-1) - 1);
    if (options.method == QuantileMethod::Lower) place = std::floor(place);
    if (options.method == QuantileMethod::Higher) place = std::ceil(place);
    if (options.method == QuantileMethod::Nearest) place = std::nearbyint(place);
    if (options.method == QuantileMethod::Midpoint) place = (std::floor(place) + std::ceil(place)) / 2;
    below.push_back(static_cast<std::int64_t>(place));
    above.push_back(static_cast<std::int64_t>(std::ceil(place)));
    fractions.push_back(place - std::floor(place));
  }
  Tensor result = take(rows, asarray(below, beside(x)), -1);
  if (options.method == QuantileMethod::Linear || options.method == QuantileMethod::Midpoint) {
    const DType dtype = inexact(x.dtype());
    result = between(result, take(rows, asarray(above, beside(x)), -1), asarray(fractions, beside(x, widened(dtype))))
                 .to(dtype);
  }
  const Tensor last = rows[{ellipsis, Slice{-1}}];
  Shape shape = q.is_number() ? Shape() : q.tensor().shape();
  const Shape kept = reduced_shape(x.shape(), mask, options.keepdims);
  shape.append(kept.begin(), kept.end());
  return reshape(moveaxis(where(isnan(last), last, result), -1, 0), shape);
}

Tensor equal_edges(const Tensor& x, std::int64_t bins, std::optional<std::pair<double, double>> range) {
  if (bins < 1 || bins == INT64_MAX) fail<ValueError>("histogram: needs at least one bin, not ", bins);
  auto [low, high] = range.value_or(std::pair(0.0, 1.0));
  if (!range && x.numel() > 0) {
    const std::vector<double> ends = stack({min(x), max(x)}).to_vector<double>();
    std::tie(low, high) = std::pair(ends[0], ends[1]);
  }
  if (!std::isfinite(high - low) || low > high)
    fail<ValueError>("histogram: the range from ", low, " to ", high, " is not finite and ascending");
  const double margin = low == high ? 0.5 : 0;
  // In double precision, so that edges such as 0.3 are the nearest numbers to those.
  const DType dtype = x.dtype() == float64 || (item_size(x.dtype()) >= 4 && is_integer(x.dtype()) &&
                                               supports(x.device(), float64) && std::max(-low, high) > 0x1p24)
                          ? float64
                          : float32;
  return linspace(low - margin, high + margin, bins + 1, {float64, Device()}).to(dtype).to(x.device());
}

}  // namespace

Tensor skew(const Tensor& x, const Axes& axes, const SkewOptions& options) {
  const auto [value, n] = StandardMoment("skew", x, axes, 3, options.keepdims);
  return (options.bias || n <= 2 ? value : value * (std::sqrt(n * (n - 1)) / (n - 2))).to(inexact(x.dtype()));
}

Tensor kurtosis(const Tensor& x, const Axes& axes, const KurtosisOptions& options) {
  const auto [value, n] = StandardMoment("kurtosis", x, axes, 4, options.keepdims);
  const Tensor excess =
      options.bias || n <= 3 ? value - 3 : ((n + 1) * value - 3 * (n - 1)) * ((n - 1) / (n - 2) / (n - 3));
  return (options.fisher ? excess : excess + 3).to(inexact(x.dtype()));
}

Tensor quantile(const Tensor& x, const Operand& q, const Axes& axes, const QuantileOptions& options) {
  return quantiles("quantile", x, q, 1, axes, options);
}

Tensor percentile(const Tensor& x, const Operand& q, const Axes& axes, const QuantileOptions& options) {
  return quantiles("percentile", x, q, 100, axes, options);
}

Tensor median(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  return quantiles("median", x, 0.5, 1, axes, {.keepdims = options.keepdims});
}

Mode mode(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  const AxisMask mask = normalize_axes("mode", axes, rank_of("mode", x));
  const Tensor rows = sorted_rows("mode", x, mask);
  const Tensor before = roll(rows.detach(), {1}, -1);
  const Tensor positions = positions_along(rows, -1, int32);
  const Tensor continues = (rows == before) | (isnan(rows) & isnan(before));
  const Tensor run =
      positions + 1 - scan(kernel::Prim::Maximum, where(continues, 0, positions), rows.ndim() - 1, int32);
  const Shape shape = reduced_shape(x.shape(), mask, options.keepdims);
  return {reshape(gather(rows, -1, argmax(run, -1, {true})), shape), reshape(max(run, -1).to(int64), shape)};
}

Histogram histogram(const Tensor& x, const Operand& bins, const HistogramOptions& options) {
  require_real("histogram", x);
  if (bins.is_number() && !is_integer(bins.number().dtype()))
    fail<DTypeError>("histogram: needs a whole number of bins, or a tensor of edges");
  const Tensor edges =
      bins.is_number() ? equal_edges(x, bins.number().as<std::int64_t>(), options.range) : bins.tensor();
  if (rank_of("histogram", edges) != 1 || edges.numel() < 2)
    fail<ShapeError>("histogram: needs a vector of at least two edges, not shape ", edges.shape());
  if (!bins.is_number() && !all(edges[Slice{1}] >= edges[Slice{0, -1}]).item<bool>())
    fail<ValueError>("histogram: the edges do not ascend");
  const Tensor& weights = options.weights;
  if (weights.defined() && weights.shape() != x.shape())
    fail<ShapeError>("histogram: weights of shape ", weights.shape(), " do not fit shape ", x.shape());
  const Tensor values = flatten(x);
  const Tensor each = weights.defined() ? flatten(weights) : ones(values.shape(), beside(x, int64));
  // What lies outside goes to two spare bins.
  const Tensor place = searchsorted(edges, values, {.right = true});
  const Tensor totals = add_at(zeros({edges.numel() + 1}, beside(x, each.dtype())), 0,
                               where(values == edges[-1], edges.numel() - 1, place), each);
  const Tensor counts = totals[Slice{1, -1}];
  return {options.density ? counts / diff(edges) / sum(counts) : counts, edges};
}

Tensor cov(const Tensor& x, const CovarianceOptions& options) {
  if (rank_of("cov", x) > 2) fail<ShapeError>("cov: needs a vector or a matrix, not shape ", x.shape());
  const DType dtype = inexact(x.dtype());
  Tensor rows = x.ndim() < 2 ? reshape(x, {1, x.numel()}) : x;
  if (!options.rowvar && x.ndim() == 2) rows = transpose(rows);
  rows = rows.to(widened(dtype));
  Tensor weights = ones({rows.size(1)}, beside(x, component(rows.dtype())));
  for (const Tensor& given : {options.fweights, options.aweights}) {
    if (!given.defined()) continue;
    if (given.shape() != weights.shape())
      fail<ShapeError>("cov: weights of shape ", given.shape(), " do not fit ", rows.size(1), " observations");
    weights = weights * given.to(weights.dtype());
  }
  const Tensor total = sum(weights);
  const Tensor centred = rows - sum(rows * weights, 1, {true}) / total;
  const Tensor lost =
      options.aweights.defined() ? sum(weights * options.aweights.to(weights.dtype())) / total : ones_like(total);
  const Autocast off(std::nullopt);
  return squeeze(matmul(centred * weights, conj(transpose(centred))) / maximum(total - options.correction * lost, 0))
      .to(dtype);
}

Tensor corrcoef(const Tensor& x, const CovarianceOptions& options) {
  const DType dtype = inexact(node_of(x, "corrcoef")->dtype);
  const Tensor wide = x.to(widened(dtype));
  const Tensor covariance = cov(wide / unit_of(wide, x.ndim() == 2 ? Axes(options.rowvar ? 1 : 0) : Axes()), options);
  if (covariance.ndim() == 0) return (covariance / covariance).to(dtype);
  const Tensor deviation = sqrt(real(diagonal(covariance)));
  const Tensor ratio = covariance / expand_dims(deviation, 1) / deviation;
  const Tensor bounded = clip(real(ratio), -1, 1);
  return is_complex(dtype) ? make_complex(bounded, clip(imag(ratio), -1, 1)) : bounded.to(dtype);
}

}  // namespace frit
