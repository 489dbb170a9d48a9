#pragma once

#include <utility>

#include "frit/ops/reduction.hpp"

// Where a result is a fraction, integers and bool give float32.
namespace frit {

struct SkewOptions {
  bool bias = true;  ///< Without it, the estimate is corrected for the size of the sample.
  bool keepdims = false;
};
/// The skewness, as in SciPy. It is NaN where all elements are equal.
FRIT_API Tensor skew(const Tensor& x, const Axes& axes = {}, const SkewOptions& options = {});

struct KurtosisOptions {
  bool fisher = true;  ///< Subtracts 3, so that a normal distribution has 0.
  bool bias = true;
  bool keepdims = false;
};
/// The kurtosis, as in SciPy.
FRIT_API Tensor kurtosis(const Tensor& x, const Axes& axes = {}, const KurtosisOptions& options = {});

/// What a quantile between two elements is.
enum class QuantileMethod : std::uint8_t { Linear, Lower, Higher, Nearest, Midpoint };
struct QuantileOptions {
  QuantileMethod method = QuantileMethod::Linear;
  bool keepdims = false;
};
/// The quantiles at `q` in [0, 1], whose axes come first; NaN where there is one. A tensor `q` is evaluated.
FRIT_API Tensor quantile(const Tensor& x, const Operand& q, const Axes& axes = {}, const QuantileOptions& options = {});
/// `quantile` with `q` in [0, 100].
FRIT_API Tensor percentile(const Tensor& x, const Operand& q, const Axes& axes = {},
                           const QuantileOptions& options = {});
/// The middle element, or the mean of the two in the middle.
FRIT_API Tensor median(const Tensor& x, const Axes& axes = {}, const ReduceOptions& options = {});

struct Mode {
  Tensor values;
  Tensor counts;
};
/// The smallest of the most common values, and how often it occurs.
FRIT_API Mode mode(const Tensor& x, const Axes& axes = {}, const ReduceOptions& options = {});

struct HistogramOptions {
  std::optional<std::pair<double, double>> range = {};  ///< Of equal bins. Without it, `x` is evaluated for its own.
  Tensor weights = {};
  bool density = false;  ///< Scales the counts so that their integral is 1.
};
struct Histogram {
  Tensor counts;
  Tensor edges;
};
/// Counts the elements in `bins` equal bins, or between ascending edges. Only the last bin includes its right edge.
FRIT_API Histogram histogram(const Tensor& x, const Operand& bins = 10, const HistogramOptions& options = {});

struct CovarianceOptions {
  bool rowvar = true;  ///< Each row is a variable, and each column an observation.
  double correction = 1;
  Tensor fweights = {};  ///< How often each observation was made.
  Tensor aweights = {};  ///< How much each counts.
};
/// The covariance matrix. That of one variable has no axes.
FRIT_API Tensor cov(const Tensor& x, const CovarianceOptions& options = {});
/// Pearson's correlation coefficients.
FRIT_API Tensor corrcoef(const Tensor& x, const CovarianceOptions& options = {});

enum class Metric : std::uint8_t {
  Euclidean,
  SquaredEuclidean,
  Manhattan,
  Cosine,
  Hamming,
  Jaccard,
  Minkowski,
  Chebyshev,
  Correlation,
};
struct DistanceOptions {
  Metric metric = Metric::Euclidean;
  double p = 2;  ///< The power of `Minkowski`.
};
/// The distances [..., m, n] between the rows of `a` [..., m, d] and `b` [..., n, d], as in SciPy.
FRIT_API Tensor cdist(const Tensor& a, const Tensor& b, const DistanceOptions& options = {});
/// The distances between each row of a matrix and the rows after it, as a vector.
FRIT_API Tensor pdist(const Tensor& x, const DistanceOptions& options = {});
/// The symmetric matrix for such a vector, or the vector above a square matrix's diagonal.
FRIT_API Tensor squareform(const Tensor& x);

}  // namespace frit
