#include <cmath>

#include "frit/autocast.hpp"
#include "ops/array/indexed.hpp"
#include "ops/array/pairwise.hpp"
#include "ops/array/scaling.hpp"
#include "ops/recording/formula_op.hpp"

namespace frit {
namespace {

using namespace ops;
using enum kernel::Accepts;

Tensor unit_rows(const Tensor& x, bool centred) {
  const Tensor rows = centred ? x - mean(x, -1, {true}) : x;
  const auto [squares, unit] = sum_of_squares(rows, -1, true);
  return rows / (sqrt(squares) * unit);
}

// One unit serves all pairs, so it follows the rows only as far as none of them loses by it: to the largest row if all
// are small, and to the smallest if all are large.
Tensor common_unit(const Tensor& a, const Tensor& b) {
  const Tensor sizes = concat({flatten(max(abs(a.detach()), -1)), flatten(max(abs(b.detach()), -1))});
  const Tensor largest = largest_magnitude(sizes, {});
  const Tensor smallest = min(where(sizes > 0, sizes, largest));
  return reshape(power_of_two_below(minimum(maximum(smallest, 1), largest)), {});
}

// The derivatives of the terms read only the rows, so a gradient stores no term either. At distance 0 it is 0.
Tensor distances(const Tensor& a, const Tensor& b, const DistanceOptions& options) {
  static const FormulaOp squared("cdist", Floats, "a, b", "(a - b) * (a - b)", {"2 * g * (a - b)", "2 * g * (b - a)"});
  static const FormulaOp absolute("cdist", Floats, "a, b", "abs(a - b)");
  static const FormulaOp raised("cdist", Floats, "a, b, p", "pow(abs(a - b), p)",
                                {"g * p * sign(a - b) * pow(where(a == b, 1, abs(a - b)), p - 1)",
                                 "g * p * sign(b - a) * pow(where(a == b, 1, abs(a - b)), p - 1)"});
  const auto root = [](const Tensor& total, double p) {
    const Tensor positive = where(total == 0, 1, total);
    return where(total == 0, 0, p == 2 ? sqrt(positive) : pow(positive, 1 / p));
  };
  const auto count = [&](const Tensor& hits) { return sum(hits, -1, {.dtype = int32}).to(a.dtype()); };
  switch (options.metric) {
    case Metric::Euclidean: return root(sum(squared(a, b), -1), 2);
    case Metric::SquaredEuclidean: return sum(squared(a, b), -1);
    case Metric::Manhattan: return sum(absolute(a, b), -1);
    case Metric::Hamming: return count(a != b) / a.size(-1);
    case Metric::Jaccard: return count(logical_xor(a, b)) / maximum(count(logical_or(a, b)), 1);
    case Metric::Minkowski:
      if (!std::isinf(options.p)) return root(sum(raised(a, b, options.p), -1), options.p);
      [[fallthrough]];
    default: return max(absolute(a, b), -1);
  }
}

// The place in the condensed vector of each element of an [n, n] matrix, or 0 on its diagonal.
Tensor condensed_places(std::int64_t n, const Tensor& like) {
  const Tensor columns = arange(n, beside(like));
  const Tensor rows = expand_dims(columns, 1);
  const Tensor low = minimum(rows, columns);
  return where(rows == columns, 0, bitwise_right_shift(low * (2 * n - 3 - low), 1) + maximum(rows, columns));
}

}  // namespace

Tensor cdist(const Tensor& a, const Tensor& b, const DistanceOptions& options) {
  if (rank_of("cdist", a) < 2 || rank_of("cdist", b) < 2 || a.size(-1) != b.size(-1))
    fail<ShapeError>("cdist: needs matrices whose rows have one size, not ", a.shape(), " and ", b.shape());
  if (options.metric == Metric::Minkowski && !(options.p > 0))
    fail<ValueError>("cdist: p is ", options.p, ", not above 0");
  const DType dtype = inexact(result_type(a.dtype(), b.dtype()));
  if (is_complex(dtype)) refuse_complex("cdist");
  const Autocast off(std::nullopt);
  const Tensor left = a.to(widened(dtype));
  const Tensor right = b.to(widened(dtype));
  if (options.metric == Metric::Cosine || options.metric == Metric::Correlation) {
    const bool centred = options.metric == Metric::Correlation;
    return clip(1 - matmul(unit_rows(left, centred), transpose(unit_rows(right, centred))), 0, 2).to(dtype);
  }
  const auto measure = [&](const Tensor& x, const Tensor& y) { return distances(x, y, options); };
  const bool takes_root = options.metric == Metric::Euclidean || options.metric == Metric::Minkowski;
  if (!takes_root || a.numel() == 0 || b.numel() == 0) return pairwise(left, right, measure).to(dtype);
  const Tensor unit = common_unit(left, right);
  return (pairwise(contiguous(left / unit), contiguous(right / unit), measure) * unit).to(dtype);
}

Tensor pdist(const Tensor& x, const DistanceOptions& options) {
  if (rank_of("pdist", x) != 2) fail<ShapeError>("pdist: needs a matrix, not shape ", x.shape());
  return squareform(cdist(x, x, options));
}

// Both directions put a spare zero before the vector, for the diagonal.
Tensor squareform(const Tensor& x) {
  if (rank_of("squareform", x) == 2 && x.size(0) == x.size(1)) {
    const std::int64_t n = x.size(0);
    const Tensor places = flatten(triu(condensed_places(n, x)));
    const Tensor sources = store_at(zeros({n * (n - 1) / 2 + 1}, beside(x, int64)), 0, places,
                                    where(places == 0, 0, arange(n * n, beside(x))));
    return take(flatten(x), sources[Slice{1}]);
  }
  const auto n = static_cast<std::int64_t>(std::ceil(std::sqrt(2.0 * static_cast<double>(x.numel()) + 1)));
  if (x.ndim() != 1 || n * (n - 1) / 2 != x.numel())
    fail<ShapeError>("squareform: needs a square matrix, or a vector of n (n - 1) / 2 distances, not shape ",
                     x.shape());
  return take(pad(x, {{1, 0}}), condensed_places(n, x));
}

}  // namespace frit
