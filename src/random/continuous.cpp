#include <cmath>

#include "frit/autocast.hpp"
#include "frit/random.hpp"
#include "random/sampler.hpp"

namespace frit::random {
namespace {

using namespace ops;
using enum Domain;

// The options for draws that have the last `axes` of `parameter` after the shape that was asked for.
Options with_event_axes(Options options, const Shape& parameter, std::size_t axes) {
  if (options.shape) options.shape->append(parameter.end() - axes, parameter.end());
  return options;
}

// The lower Cholesky factor, column by column. A pivot within rounding of zero gives a column of zeros.
Tensor square_root(std::string_view op, const Tensor& matrices) {
  const std::int64_t size = matrices.size(-1);
  const Autocast off(std::nullopt);
  const double rounding = 4 * static_cast<double>(size) * finfo(matrices.dtype()).eps;
  const Tensor variances = diagonal(matrices.detach());
  Tensor rest = (matrices + transpose(matrices)) / 2;
  Tensors columns;
  for (std::int64_t i = 0; i < size; ++i) {
    const Tensor pivot = rest[{ellipsis, Slice{0, 1}, Slice{0, 1}}];
    const Tensor counts = pivot > rounding * variances[{ellipsis, Slice{i, i + 1}, newaxis}];
    const Tensor column = where(counts, rest[{ellipsis, Slice{0, 1}}] * rsqrt(where(counts, pivot, 1)), 0);
    const Tensor below = column[{ellipsis, Slice{1}, Slice{}}];
    rest = rest[{ellipsis, Slice{1}, Slice{1}}] - below * transpose(below);
    columns.push_back(concat({zeros(with_size(column.shape(), -2, i), beside(column, column.dtype())), column}, -2));
  }
  const Tensor factor = size == 0 ? matrices : concat(columns, -1);
  const Tensor scales = sqrt(expand_dims(variances, -1) * expand_dims(variances, -2));
  if (!all(abs(matmul(factor, transpose(factor)) - matrices) <= 4 * std::sqrt(rounding) * scales).item<bool>())
    fail<ValueError>(op, ": the matrix is not symmetric and positive semi-definite");
  return factor;
}

void require_square(std::string_view op, const Tensor& matrices) {
  if (rank_of(op, matrices) < 2 || matrices.size(-1) != matrices.size(-2))
    fail<ShapeError>(op, ": needs a square matrix, not shape ", matrices.shape());
}

}  // namespace

Tensor uniform(const Operand& low, const Operand& high, const Options& options) {
  const Sampler draw("uniform", {{"low", low, Real}, {"high", high, Real}}, options);
  if (low.is_number() && high.is_number())
    return frit::uniform(draw.shape(), low.number().as<double>(), high.number().as<double>(),
                         {options.dtype, options.device});
  const Tensor x = draw.finish(draw[0] + (draw[1] - draw[0]) * draw.uniform());
  return where(x == draw[1].to(x.dtype()), draw[0].to(x.dtype()), x);
}

Tensor normal(const Operand& mean, const Operand& deviation, const Options& options) {
  const Sampler draw("normal", {{"the mean", mean, Real}, {"the deviation", deviation, NotNegative}}, options);
  return draw.finish(draw[0] + draw[1] * draw.normal());
}

Tensor exponential(const Operand& scale, const Options& options) {
  const Sampler draw("exponential", {{"the scale", scale, NotNegative}}, options);
  return draw.finish(draw[0] * -log1p(-draw.uniform()));
}

Tensor laplace(const Operand& mean, const Operand& scale, const Options& options) {
  const Sampler draw("laplace", {{"the mean", mean, Real}, {"the scale", scale, NotNegative}}, options);
  const Tensor size = log1p(-draw.uniform());
  return draw.finish(draw[0] + draw[1] * copysign(size, draw.uniform() - 0.5));
}

Tensor gamma(const Operand& concentration, const Operand& scale, const Options& options) {
  const Sampler draw("gamma", {{"the concentration", concentration, Positive}, {"the scale", scale, NotNegative}},
                     options);
  return draw.finish(exp(draw.log_gamma(draw[0])) * draw[1]);
}

Tensor beta(const Operand& a, const Operand& b, const Options& options) {
  const Sampler draw("beta", {{"a", a, Positive}, {"b", b, Positive}}, options);
  const Tensor first = draw.log_gamma(draw[0]);
  return draw.finish(sigmoid(first - draw.log_gamma(draw[1])));
}

Tensor chisquare(const Operand& df, const Options& options) {
  const Sampler draw("chisquare", {{"df", df, Positive}}, options);
  return draw.finish(2 * exp(draw.log_gamma(draw[0] / 2)));
}

Tensor standard_t(const Operand& df, const Options& options) {
  const Sampler draw("standard_t", {{"df", df, Positive}}, options);
  const Tensor half = draw[0] / 2;
  const Tensor scale = exp(0.5 * (log(half) - draw.log_gamma(half)));
  return draw.finish(scale * draw.normal());
}

Tensor f(const Operand& df_numerator, const Operand& df_denominator, const Options& options) {
  const Sampler draw(
      "f", {{"the numerator's df", df_numerator, Positive}, {"the denominator's df", df_denominator, Positive}},
      options);
  const Tensor first = draw.log_gamma(draw[0] / 2);
  return draw.finish(exp(first - draw.log_gamma(draw[1] / 2)) * (draw[1] / draw[0]));
}

Tensor dirichlet(const Tensor& concentration, const Options& options) {
  if (rank_of("dirichlet", concentration) == 0)
    fail<ShapeError>("dirichlet: the concentration needs an axis of classes");
  const Sampler draw("dirichlet", {{"the concentration", concentration, Positive}},
                     with_event_axes(options, concentration.shape(), 1));
  return draw.finish(softmax(where(draw[0] > 0, draw.log_gamma(draw[0]), std::nan(""))));
}

Tensor multivariate_normal(const Tensor& mean, const Tensor& covariance, const Options& options) {
  constexpr std::string_view op = "multivariate_normal";
  require_square(op, covariance);
  if (rank_of(op, mean) == 0 || mean.size(-1) != covariance.size(-1))
    fail<ShapeError>(op, ": a mean of shape ", mean.shape(), " does not fit a covariance of shape ",
                     covariance.shape());
  const Sampler draw(op, {{"the mean", mean, Real}, {"the covariance", diagonal(covariance), Real}},
                     with_event_axes(options, mean.shape(), 1));
  const Tensor factor = square_root(op, covariance.to(draw[0].dtype()).to(draw[0].device()));
  const Autocast off(std::nullopt);
  return draw.finish(draw[0] + squeeze(matmul(expand_dims(draw.normal(), -2), transpose(factor)), -2));
}

// Bartlett's decomposition: a triangle of normal draws, with chi draws on its diagonal.
Tensor wishart(double df, const Tensor& scale, const Options& options) {
  require_square("wishart", scale);
  if (!std::isfinite(df) || df <= static_cast<double>(scale.size(-1) - 1))
    fail<ValueError>("wishart: df is ", df, ", not finite and above ", scale.size(-1) - 1);
  const Sampler rows("wishart", {{"the scale", diagonal(scale), Real}}, with_event_axes(options, scale.shape(), 1));
  const Sampler draw("wishart", {{"the scale", scale, Real}}, with_event_axes(options, scale.shape(), 2));
  const Tensor chi = sqrt(2 * exp(rows.log_gamma((df - arange(scale.size(-1), draw.wide())) / 2)));
  const Tensor triangle =
      tril(draw.normal(), -1) + expand_dims(chi, -1) * eye(scale.size(-1), scale.size(-1), draw.wide());
  const Autocast off(std::nullopt);
  const Tensor root = matmul(square_root("wishart", draw[0]), triangle);
  const Tensor product = matmul(root, transpose(root));
  return draw.finish((product + transpose(product)) / 2);
}

}  // namespace frit::random
