#pragma once

#include <cstdint>

#include "frit/tensor.hpp"

namespace frit {

/// Restarts the random sequence of all threads and devices. Until then the process has a seed of its own.
FRIT_API void manual_seed(std::uint64_t seed);

/// Uniform in [low, high). The draws are the same on every device.
FRIT_API Tensor uniform(const Shape& shape, double low, double high, const TensorOptions& options = {});

/// Uniform in [0, 1).
FRIT_API Tensor rand(const Shape& shape, const TensorOptions& options = {});

/// Normal with the given mean and standard deviation.
FRIT_API Tensor normal(const Shape& shape, double mean, double deviation, const TensorOptions& options = {});

/// Standard normal.
FRIT_API Tensor randn(const Shape& shape, const TensorOptions& options = {});

/// Integers in [low, high), by default int64. The draws are the same on every device.
FRIT_API Tensor randint(std::int64_t low, std::int64_t high, const Shape& shape, const TensorOptions& options = {});

/// `count` classes, drawn by the weights along the last axis. Weights that allow no such draw raise when it is read.
FRIT_API Tensor multinomial(const Tensor& weights, std::int64_t count, bool replacement = false);

/// While training, zeroes each element with probability `p` and scales the rest by 1 / (1 - p).
FRIT_API Tensor dropout(const Tensor& x, double p = 0.5, bool training = true);

}  // namespace frit
