#pragma once

#include "frit/ops/functional.hpp"

// More activations. They follow PyTorch, also in the gradient at a kink.
namespace frit {

/// `x` where it is positive, otherwise alpha * (exp(x) - 1).
FRIT_API Tensor elu(const Tensor& x, double alpha = 1);
/// `x` where it is positive, otherwise alpha * (exp(x / alpha) - 1).
FRIT_API Tensor celu(const Tensor& x, double alpha = 1);
/// `elu` with the constants that keep a mean of 0 and a variance of 1.
FRIT_API Tensor selu(const Tensor& x);

struct SoftplusOptions {
  double beta = 1;
  double threshold = 20;  ///< Where `x * beta` is above this, the result is `x`.
};

/// log(1 + exp(beta * x)) / beta.
FRIT_API Tensor softplus(const Tensor& x, const SoftplusOptions& options = {});
/// x / (1 + |x|).
FRIT_API Tensor softsign(const Tensor& x);
/// x * tanh(softplus(x)).
FRIT_API Tensor mish(const Tensor& x);
/// The logarithm of `sigmoid`, without its underflow.
FRIT_API Tensor logsigmoid(const Tensor& x);

/// `x` limited to [min_val, max_val]. Unlike with `clip`, an element on a bound gets no gradient.
FRIT_API Tensor hardtanh(const Tensor& x, double min_val = -1, double max_val = 1);
/// `x` limited to [0, 6].
FRIT_API Tensor relu6(const Tensor& x);
/// relu6(x + 3) / 6.
FRIT_API Tensor hardsigmoid(const Tensor& x);
/// x * hardsigmoid(x).
FRIT_API Tensor hardswish(const Tensor& x);

/// `x` moved towards 0 by `lambd`, but not past it.
FRIT_API Tensor softshrink(const Tensor& x, double lambd = 0.5);
/// 0 where |x| is at most `lambd`, otherwise `x`.
FRIT_API Tensor hardshrink(const Tensor& x, double lambd = 0.5);
/// x - tanh(x).
FRIT_API Tensor tanhshrink(const Tensor& x);
/// `value` where `x` is at most `limit`, otherwise `x`.
FRIT_API Tensor threshold(const Tensor& x, double limit, double value);

/// `leaky_relu` whose slope is `weight`: one number, or one for each channel along axis 1.
FRIT_API Tensor prelu(const Tensor& x, const Tensor& weight);
/// The first half along `axis` times the sigmoid of the second.
FRIT_API Tensor glu(const Tensor& x, std::int64_t axis = -1);

struct NormalizeOptions {
  double p = 2;  ///< Positive; it may be infinite.
  Axes dim = 1;
  double eps = 1e-12;  ///< The least that is divided by.
};

/// `x` over its p-norm along `dim`.
FRIT_API Tensor normalize(const Tensor& x, const NormalizeOptions& options = {});

/// `dropout` of whole channels of [N, C, ...].
FRIT_API Tensor dropout2d(const Tensor& x, double p = 0.5, bool training = true);

}  // namespace frit
