#pragma once

#include <optional>

#include "frit/tensor.hpp"

/// Discrete Fourier transforms of any length in O(n log n), on every device and with gradients.
namespace frit::fft {

/// Which direction is divided by the length. With `Ortho`, both are divided by its root.
enum class Norm : std::uint8_t { Backward, Ortho, Forward };

struct Options {
  std::optional<std::int64_t> n = {};  ///< The signal's length. The input is cut or padded with zeros to suit it.
  std::int64_t axis = -1;
  Norm norm = Norm::Backward;
};

struct OptionsN {
  std::optional<Shape> s = {};     ///< The signal's length along each axis; -1 is the usual one.
  std::optional<Shape> axes = {};  ///< By default the last ones, as many as `s` has, or all.
  Norm norm = Norm::Backward;
};

/// The transform along one axis. It is complex128 for 64-bit floats, and otherwise complex64.
FRIT_API Tensor fft(const Tensor& x, const Options& options = {});
/// The inverse of `fft`.
FRIT_API Tensor ifft(const Tensor& x, const Options& options = {});
/// The first n / 2 + 1 terms of a real signal's transform.
FRIT_API Tensor rfft(const Tensor& x, const Options& options = {});
/// The inverse of `rfft`. By default the signal's length is even.
FRIT_API Tensor irfft(const Tensor& x, const Options& options = {});
/// The real transform of a Hermitian signal, of which `x` is the first half.
FRIT_API Tensor hfft(const Tensor& x, const Options& options = {});
/// The inverse of `hfft`.
FRIT_API Tensor ihfft(const Tensor& x, const Options& options = {});

/// `fft` along several axes.
FRIT_API Tensor fftn(const Tensor& x, const OptionsN& options = {});
/// The inverse of `fftn`.
FRIT_API Tensor ifftn(const Tensor& x, const OptionsN& options = {});
/// `rfft` along the last of the axes, and `fft` along the others.
FRIT_API Tensor rfftn(const Tensor& x, const OptionsN& options = {});
/// The inverse of `rfftn`.
FRIT_API Tensor irfftn(const Tensor& x, const OptionsN& options = {});

/// The frequency of each of `fft`'s terms, for `n` samples that are `spacing` apart.
FRIT_API Tensor fftfreq(std::int64_t n, double spacing = 1, const TensorOptions& options = {});
/// The same for `rfft`.
FRIT_API Tensor rfftfreq(std::int64_t n, double spacing = 1, const TensorOptions& options = {});
/// Moves the zero frequency to the middle of each of `axes`.
FRIT_API Tensor fftshift(const Tensor& x, const Axes& axes = {});
/// The inverse of `fftshift`.
FRIT_API Tensor ifftshift(const Tensor& x, const Axes& axes = {});
/// The least length from `target` on that has only the factors 2, 3 and 5.
FRIT_API std::int64_t next_fast_len(std::int64_t target);

}  // namespace frit::fft
