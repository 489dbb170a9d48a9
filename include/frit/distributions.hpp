#pragma once

#include <memory>

#include "frit/tensor.hpp"

// Random tensors, drawn on their device. Parameters are numbers or tensors, and broadcast. A number outside its domain
// raises; in a tensor it gives NaN, or -1 in a count.
namespace frit::random {

/// A sequence of random numbers of its own. Copies share it, and any thread may use it.
class FRIT_API Generator {
 public:
  struct State {
    std::uint64_t seed = 0;
    std::uint64_t draws = 0;
  };

  explicit Generator(std::uint64_t seed);
  /// The program's own, which `manual_seed` restarts.
  Generator();

  [[nodiscard]] State state() const;
  void set_state(State state) const;
  /// The state, which then moves on by one draw.
  [[nodiscard]] State next() const;

 private:
  friend struct GeneratorAccess;
  struct Shared;
  std::shared_ptr<Shared> shared_;
};

struct Options {
  std::optional<Shape> shape = {};    ///< By default that of the parameters. A vector or matrix draw adds its axes.
  std::optional<DType> dtype = {};    ///< By default that of floating-point parameters or float32; int64 for counts.
  std::optional<Device> device = {};  ///< By default that of the parameters, or `default_device()`.
  Generator generator = {};
};

/// Uniform in [low, high).
FRIT_API Tensor uniform(const Operand& low = 0, const Operand& high = 1, const Options& options = {});
/// Normal with a mean and a standard deviation.
FRIT_API Tensor normal(const Operand& mean = 0, const Operand& deviation = 1, const Options& options = {});
/// Exponential with the mean `scale`.
FRIT_API Tensor exponential(const Operand& scale = 1, const Options& options = {});
/// Laplace's double exponential.
FRIT_API Tensor laplace(const Operand& mean = 0, const Operand& scale = 1, const Options& options = {});
/// Gamma with the mean `concentration * scale`.
FRIT_API Tensor gamma(const Operand& concentration, const Operand& scale = 1, const Options& options = {});
/// Beta with the mean a / (a + b).
FRIT_API Tensor beta(const Operand& a, const Operand& b, const Options& options = {});
/// Chi-squared with `df` degrees of freedom.
FRIT_API Tensor chisquare(const Operand& df, const Options& options = {});
/// Student's t with `df` degrees of freedom.
FRIT_API Tensor standard_t(const Operand& df, const Options& options = {});
/// Fisher's F.
FRIT_API Tensor f(const Operand& df_numerator, const Operand& df_denominator, const Options& options = {});
/// Shares along the last axis of `concentration` that sum to 1.
FRIT_API Tensor dirichlet(const Tensor& concentration, const Options& options = {});
/// Normal vectors. The covariance is evaluated, and must be symmetric and positive semi-definite.
FRIT_API Tensor multivariate_normal(const Tensor& mean, const Tensor& covariance, const Options& options = {});
/// Matrices with the mean `df * scale`. The scale is checked like a covariance, and `df` must exceed its size less 1.
FRIT_API Tensor wishart(double df, const Tensor& scale, const Options& options = {});

/// Integers in [low, high).
FRIT_API Tensor integers(std::int64_t low, std::int64_t high, const Options& options = {});
/// True with the probability `p`; bool by default.
FRIT_API Tensor bernoulli(const Operand& p, const Options& options = {});
/// Poisson counts with the mean `rate`.
FRIT_API Tensor poisson(const Operand& rate, const Options& options = {});
/// The successes in `trials` that each have the probability `p`.
FRIT_API Tensor binomial(const Operand& trials, const Operand& p, const Options& options = {});
/// How many of `trials` fall to each class along the last axis of `weights`, as in NumPy.
FRIT_API Tensor multinomial(const Operand& trials, const Tensor& weights, const Options& options = {});
/// `count` classes for each row of `weights`, as PyTorch's `multinomial`. It is -1 where none can be drawn.
FRIT_API Tensor categorical(const Tensor& weights, std::int64_t count, bool replacement,
                            const Generator& generator = {});
/// The numbers below `count` in a random order.
FRIT_API Tensor permutation(std::int64_t count, const Options& options = {});
/// The slices along `axis` in a random order.
FRIT_API Tensor permutation(const Tensor& x, std::int64_t axis = 0, const Generator& generator = {});

struct SequenceOptions {
  bool scramble = true;   ///< Randomises the points, and keeps their even spread.
  std::int64_t skip = 0;  ///< Leaves out this many at the start. With a generator in the same state, it continues.
  std::optional<DType> dtype = {};
  std::optional<Device> device = {};
  Generator generator = {};
};

/// [count, dimensions] points of Sobol's sequence in [0, 1), with Joe and Kuo's numbers: up to 3,667 dimensions.
FRIT_API Tensor sobol(std::int64_t count, std::int64_t dimensions, const SequenceOptions& options = {});
/// [count, dimensions] points of Halton's sequence in [0, 1): up to 3,667 dimensions.
FRIT_API Tensor halton(std::int64_t count, std::int64_t dimensions, const SequenceOptions& options = {});
/// [count, dimensions] points with one in each of `count` strata on every axis; unscrambled, at their centres.
FRIT_API Tensor latin_hypercube(std::int64_t count, std::int64_t dimensions, const SequenceOptions& options = {});

}  // namespace frit::random
