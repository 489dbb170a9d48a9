// Poisson and binomial counts with a mean below 10 come from inversion. Larger ones come from Hörmann's transformed
// rejection, whose ratios of factorials are written as Stirling's series, so that nothing large cancels.
#include <bit>
#include <limits>

#include "frit/random.hpp"
#include "ops/array/scan.hpp"
#include "ops/recording/formula_op.hpp"
#include "random/sampler.hpp"

namespace frit::random {
namespace {

using namespace ops;
using enum Domain;
using kernel::Accepts::Floats;

constexpr double inf = std::numeric_limits<double>::infinity();
constexpr double least_for_rejection = 10;
constexpr std::int64_t attempts = 16;

// What log Γ(x) has beyond Stirling's formula.
Tensor stirling_rest(const Tensor& x) {
  static const FormulaOp op(
      "stirling", Floats, "x",
      "r = 1 / (x * x); where(x == 1, 0.08106146679532726, (1 / 12 - r * (1 / 360 - r / 1260)) / x)");
  return op(x);
}

// Walks up the probabilities from `first`, each of which is the last times `ratio(k)`.
template <class Ratio>
Tensor inverted(const Sampler& draw, const Tensor& first, Ratio ratio) {
  constexpr int most = 40;  // A mean below 10 exceeds this less than once in 10^12 draws.
  Tensor rest = draw.uniform();
  Tensor probability = broadcast_to(first, draw.shape());
  Tensor count = zeros_like(rest);
  // Rounding may leave a rest that the tail never uses up.
  const double negligible = finfo(rest.dtype()).eps / 256;
  for (int k = 1; k <= most; ++k) {
    rest = rest - probability;
    probability = probability * ratio(k);
    count = count + ((rest >= 0) & (probability > negligible));
  }
  return count;
}

// A uniform draw, pushed through Hörmann's hat function.
struct Attempts {
  Attempts(const Sampler& draw, const Tensor& a, const Tensor& b, const Tensor& centre) {
    const Tensor u = draw.uniform(attempts) - 0.5;
    const Tensor margin = 0.5 - abs(u);
    const Tensor whole = floor(centre);
    count = whole + floor((2 * a / margin + b) * u + (centre - whole));
    log_height = log((1 - draw.uniform(attempts)) / (a / square(margin) + b));
  }

  Tensor count;
  Tensor log_height;
};

Tensor poisson_by_rejection(const Sampler& draw, const Tensor& mean) {
  const Tensor rate = expand_dims(mean, -1);
  const Tensor b = 0.931 + 2.53 * sqrt(rate);
  const auto [count, log_height] = Attempts(draw, 0.02483 * b - 0.059, b, rate + 0.43);
  const Tensor excess = (count - rate) + 1;
  const Tensor log_mass =
      excess - count * log1p(excess / rate) - 0.5 * log(count + 1) - 0.9189385332046727 - stirling_rest(count + 1);
  return first_accepted(count, (count >= 0) & (log_height + log(1.1239 + 1.1328 / (b - 3.4)) <= log_mass), round(mean));
}

// The chance is at most one half.
Tensor binomial_by_rejection(const Sampler& draw, const Tensor& trials, const Tensor& chance) {
  const Tensor n = expand_dims(trials, -1);
  const Tensor p = expand_dims(chance, -1);
  const Tensor deviation = sqrt(n * p * (1 - p));
  const Tensor b = 1.15 + 2.53 * deviation;
  const auto [count, log_height] = Attempts(draw, 0.0248 * b + 0.01 * p - 0.0873, b, n * p + 0.5);
  const Tensor mode = floor((n + 1) * p);
  const Tensor gap = count - mode;
  const auto side = [](const Tensor& at_mode, const Tensor& step) {
    return stirling_rest(at_mode) - stirling_rest(at_mode + step) - (at_mode - 0.5) * log1p(step / at_mode);
  };
  const Tensor log_ratio =
      side(mode + 1, gap) + side(n - mode + 1, -gap) + gap * log(p / (1 - p) * (n - count + 1) / (count + 1));
  const Tensor accepted = (count >= 0) & (count <= n) & (log_height + log((2.83 + 5.1 / b) * deviation) <= log_ratio);
  return first_accepted(count, accepted, round(trials * chance));
}

// `mean` is given if it is known on the host.
Tensor successes(const Sampler& draw, const Tensor& trials, const Tensor& chance, std::optional<double> mean = {}) {
  const Tensor p = minimum(chance, 1 - chance);
  Tensor count;
  if (!mean || *mean < least_for_rejection) {
    const Tensor odds = p / (1 - p);
    count = inverted(draw, exp(trials * log1p(-p)),
                     [&](int k) { return broadcast_to(odds, draw.shape()) * maximum(trials - (k - 1), 0) / k; });
  }
  if (!mean || *mean >= least_for_rejection) {
    const Tensor large = binomial_by_rejection(draw, trials, p);
    count = mean ? large : where(trials * p < least_for_rejection, count, large);
  }
  return where(chance > 0.5, trials - count, count);
}

// Weights as floats, and all NaN in a row that has a negative one.
Tensor checked_weights(std::string_view op, const Tensor& weights) {
  require_real(op, weights);
  if (weights.ndim() == 0 || weights.size(-1) == 0)
    fail<ShapeError>(op, ": weights of shape ", weights.shape(), " have no classes");
  const Tensor wide = weights.detach().to(widened(inexact(weights.dtype())));
  return where(all((wide >= 0) & (wide < inf), -1, {true}), wide, 0);
}

}  // namespace

Tensor integers(std::int64_t low, std::int64_t high, const Options& options) {
  const UseGenerator use(options.generator);
  return randint(low, high, options.shape.value_or(Shape()), {options.dtype, options.device});
}

Tensor bernoulli(const Operand& p, const Options& options) {
  Options as_bool = options;
  as_bool.dtype = options.dtype.value_or(bool_);
  const Sampler draw("bernoulli", {{"p", p, Probability}}, as_bool, true);
  return draw.finish(rand(draw.shape(), {float32, draw.wide().device}) < draw[0].to(float32));
}

Tensor poisson(const Operand& rate, const Options& options) {
  const Sampler draw("poisson", {{"the rate", rate, NotNegative}}, options, true);
  if (rate.is_number() && !draw.may_lie_in(0, 0, 0x1p62))
    fail<ValueError>("poisson: the rate ", rate.number().as<double>(), " is not below 2^62");
  Tensor count;
  if (draw.may_lie_in(0, 0, least_for_rejection))
    count = inverted(draw, exp(-draw[0]), [&](int k) { return broadcast_to(draw[0], draw.shape()) / k; });
  if (draw.may_lie_in(0, least_for_rejection, inf)) {
    const Tensor large = poisson_by_rejection(draw, draw[0]);
    count = count.defined() ? where(draw[0] < least_for_rejection, count, large) : large;
  }
  return draw.finish(count);
}

Tensor binomial(const Operand& trials, const Operand& p, const Options& options) {
  const Sampler draw("binomial", {{"the number of trials", trials, Count}, {"p", p, Probability}}, options, true);
  std::optional<double> mean;
  if (trials.is_number() && p.is_number())
    mean = trials.number().as<double>() * std::min(p.number().as<double>(), 1 - p.number().as<double>());
  return draw.finish(successes(draw, draw[0], draw[1], mean));
}

// The trials are divided between the two halves of the classes, then within each half, and so on.
Tensor multinomial(const Operand& trials, const Tensor& weights, const Options& options) {
  const Tensor shares = checked_weights("multinomial", weights);
  const Sampler whole("multinomial",
                      {{"the number of trials", trials, Count}, {"the weights", sum(shares, -1), Positive}}, options,
                      true);
  const std::int64_t classes = shares.size(-1);
  const auto padded = static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(classes)));
  const Tensor wide = shares.to(whole[0].device()).to(whole[0].dtype());
  const Tensor all = concat({wide, zeros(with_size(wide.shape(), -1, padded - classes), whole.wide())}, -1);
  Tensor counts = expand_dims(broadcast_to(whole[0], whole.shape()), -1);
  for (std::int64_t part = padded / 2; part > 0; part /= 2) {
    const Tensor halves = unfold(sum(unfold(all, -1, part, part), -1), -1, 2, 2);
    const Tensor both = sum(halves, -1);
    const Sampler draw("multinomial", {}, {counts.shape(), int64, counts.device(), options.generator}, true);
    const Tensor first = successes(draw, counts, where(both > 0, halves[{ellipsis, 0}] / both, 1));
    counts = flatten(stack({first, counts - first}, -1), -2);
  }
  return moveaxis(whole.finish(moveaxis(counts[{ellipsis, Slice{0, classes}}], -1, 0)), 0, -1);
}

Tensor categorical(const Tensor& weights, std::int64_t count, bool replacement, const Generator& generator) {
  const UseGenerator use(generator);
  const Blame unchecked(Blame::Role::Nobody);
  const Tensor shares = checked_weights("categorical", weights);
  const TensorOptions like = beside(shares, shares.dtype());
  if (count < 0 || (!replacement && count > shares.size(-1)))
    fail<ValueError>("categorical: cannot draw ", count, " of ", shares.size(-1), " classes",
                     replacement ? "" : " without replacement");
  if (!replacement) {
    // The classes race, each with an exponential time at the rate of its weight.
    const Tensor speeds = where(shares > 0, log(shares) - log(-log1p(-rand(shares.shape(), like))), -inf);
    const auto [best, indices] = topk(speeds, count);
    return where(best > -inf, indices, -1);
  }
  // A parallel sum may step by a rounding error where a weight is 0. The running maximum removes that.
  const Tensor bounds =
      scan(kernel::Prim::Maximum, where(shares > 0, cumsum(shares, -1), 0), shares.ndim() - 1, shares.dtype());
  const Tensor total = bounds[{ellipsis, Slice{-1}}];
  const Tensor points = (1 - rand(with_size(shares.shape(), -1, count), like)) * total;
  return where(total > 0, searchsorted(bounds, points), -1);
}

Tensor permutation(std::int64_t count, const Options& options) {
  const UseGenerator use(options.generator);
  Shape shape = options.shape.value_or(Shape());
  shape.push_back(count);
  const DType dtype = options.dtype.value_or(int64);
  const Tensor keys = randint(0, std::int64_t{1} << 62, shape, {.device = options.device});
  check_fits("permutation", std::max<std::int64_t>(count - 1, 0), dtype);
  return argsort(keys).to(dtype);
}

Tensor permutation(const Tensor& x, std::int64_t axis, const Generator& generator) {
  return take(x, permutation(x.size(axis_of("permutation", x, axis)), {.device = x.device(), .generator = generator}),
              axis);
}

}  // namespace frit::random
