#pragma once

#include "frit/parameter.hpp"

// Ways to give a parameter new values, as PyTorch's `nn.init` does. They work on the parameter's device.
namespace frit::nn::init {

/// Sets every element to `value`.
FRIT_API void constant(const Parameter& parameter, double value);
/// Sets every element to 0.
FRIT_API void zeros(const Parameter& parameter);
/// Sets every element to 1.
FRIT_API void ones(const Parameter& parameter);
/// Makes a matrix the identity, as far as its shape allows.
FRIT_API void eye(const Parameter& parameter);
/// Makes a convolution's filters pass on as many channels of each group as they can.
FRIT_API void dirac(const Parameter& parameter, std::int64_t groups = 1);

/// Draws uniformly from [low, high).
FRIT_API void uniform(const Parameter& parameter, double low = 0, double high = 1);
/// Draws from a normal distribution.
FRIT_API void normal(const Parameter& parameter, double mean = 0, double deviation = 1);

struct TruncNormalOptions {
  double mean = 0;
  double deviation = 1;
  double low = -2;  ///< The bounds are values, not multiples of the deviation.
  double high = 2;
};

/// Draws from the part of a normal distribution that lies between two bounds. This evaluates the draws.
FRIT_API void trunc_normal(const Parameter& parameter, const TruncNormalOptions& options = {});
/// Draws a matrix from a normal distribution, and sets the share `sparsity` of each column, rounded up, to 0.
FRIT_API void sparse(const Parameter& parameter, double sparsity, double deviation = 0.01);
/// Draws `gain` times orthonormal rows, or columns if those are fewer. The axes after the first count as one.
FRIT_API void orthogonal(const Parameter& parameter, double gain = 1);

/// What follows a layer. `Linear` stands for nothing, or a convolution.
enum class Nonlinearity : std::uint8_t { Linear, Sigmoid, Tanh, ReLU, LeakyReLU, SELU };

/// The factor on a layer's deviation that makes up for the nonlinearity.
FRIT_API double calculate_gain(Nonlinearity nonlinearity, double negative_slope = 0.01);

/// `FanIn` keeps the variance of the activations, `FanOut` that of the gradients.
enum class FanMode : std::uint8_t { FanIn, FanOut };

struct KaimingOptions {
  double negative_slope = 0;  ///< Of a leaky ReLU.
  FanMode mode = FanMode::FanIn;
  Nonlinearity nonlinearity = Nonlinearity::LeakyReLU;
};

/// He's uniform initialisation, with the deviation gain / sqrt(fan).
FRIT_API void kaiming_uniform(const Parameter& parameter, const KaimingOptions& options = {});
/// He's normal initialisation.
FRIT_API void kaiming_normal(const Parameter& parameter, const KaimingOptions& options = {});
/// Glorot's uniform initialisation, with the deviation gain * sqrt(2 / (fan in + fan out)).
FRIT_API void xavier_uniform(const Parameter& parameter, double gain = 1);
/// Glorot's normal initialisation.
FRIT_API void xavier_normal(const Parameter& parameter, double gain = 1);

}  // namespace frit::nn::init
