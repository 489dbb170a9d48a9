#pragma once

#include "frit/parameter.hpp"

// Ways to give a parameter new values, as PyTorch's `nn.init` does.
namespace frit::nn::init {

/// Sets every element to `value`.
FRIT_API void constant(const Parameter& parameter, double value);
/// Draws uniformly from [low, high).
FRIT_API void uniform(const Parameter& parameter, double low = 0, double high = 1);
/// Draws from a normal distribution.
FRIT_API void normal(const Parameter& parameter, double mean = 0, double deviation = 1);
/// He's uniform initialisation by fan-in, for a leaky ReLU with the given slope.
FRIT_API void kaiming_uniform(const Parameter& parameter, double negative_slope = 0);
/// Glorot's uniform initialisation.
FRIT_API void xavier_uniform(const Parameter& parameter, double gain = 1);

}  // namespace frit::nn::init
