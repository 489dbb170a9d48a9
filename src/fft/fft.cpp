#include "frit/fft.hpp"

#include <cmath>

#include "fft/unscaled.hpp"
#include "frit/autocast.hpp"
#include "kernel/routines/fourier.hpp"
#include "ops/recording/axes.hpp"
#include "ops/recording/routine.hpp"

namespace frit::fft {
namespace {

using namespace ops;
using kernel::fourier::longest;

enum class Form : std::uint8_t { Complex, FromReal, ToReal };

void check_length(std::string_view op, std::int64_t length) {
  if (length < 1 || length > longest) fail<ValueError>(op, ": needs a length from 1 to 2^29, not ", length);
}

// A call's axes, and the signal's length along each.
struct Extent {
  Extent(std::string_view op, const Tensor& x, const OptionsN& options, Form form) {
    const std::size_t rank = rank_of(op, x);
    if (options.axes) {
      axes = *options.axes;
    } else {
      const auto count = static_cast<std::int64_t>(options.s ? options.s->size() : rank);
      for (std::int64_t axis = -count; axis < 0; ++axis) axes.push_back(axis);
    }
    lengths = options.s.value_or(Shape(axes.size(), -1));
    if (lengths.size() != axes.size()) fail<ValueError>(op, ": the lengths ", lengths, " do not suit the axes ", axes);
    if (axes.empty() && form != Form::Complex) fail<AxisError>(op, ": needs at least one axis");
    AxisMask seen = 0;
    for (std::size_t i = 0; i < axes.size(); ++i) {
      axes[i] = axis_of(op, x, axes[i]);
      if (has_axis(seen, axes[i])) fail<AxisError>(op, ": the axis ", axes[i], " is given twice");
      seen |= axis_bit(axes[i]);
      const bool is_half = form == Form::ToReal && i + 1 == axes.size();
      if (lengths[i] == -1) lengths[i] = is_half ? 2 * (x.size(axes[i]) - 1) : x.size(axes[i]);
      check_length(op, lengths[i]);
    }
  }

  Shape axes, lengths;
};

// As pairs, complex numbers are one contiguous run, which is scaled in place.
Tensor times(const Tensor& x, double factor) {
  if (!is_complex(x.dtype())) return x * factor;
  return autograd::differentiable(
      "multiply", from_pairs(to_pairs(x.detach()) * factor), {x}, {},
      [factor](const autograd::Backward& backward) { return times(backward.grad, factor); });
}

Tensor scaled(const Tensor& x, const Shape& lengths, Norm norm, bool inverse) {
  if (norm == (inverse ? Norm::Forward : Norm::Backward)) return x;
  const auto count = static_cast<double>(numel(lengths));
  return times(x, 1 / (norm == Norm::Ortho ? std::sqrt(count) : count));
}

Tensor transform(std::string_view op, Tensor x, const OptionsN& options, Form form, bool inverse) {
  const auto [axes, lengths] = Extent(op, x, options, form);
  if (form == Form::FromReal && is_complex(x.dtype())) fail<DTypeError>(op, ": needs a real signal, not ", x.dtype());
  const Autocast off(std::nullopt);
  const DType paired = complex_of(component(x.dtype()));
  x = x.to(form == Form::FromReal ? component(paired) : paired);
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const bool is_half = form == Form::ToReal && i + 1 == axes.size();
    x = unscaled::resized(x, axes[i], is_half ? lengths[i] / 2 + 1 : lengths[i]);
  }
  if (x.numel() == 0) {
    if (form == Form::FromReal) return unscaled::resized(x.to(paired), axes.back(), lengths.back() / 2 + 1);
    return form == Form::ToReal ? unscaled::resized(real(x), axes.back(), lengths.back()) : x;
  }
  if (form == Form::Complex) {
    x = unscaled::complex_to_complex(x, axes, inverse);
  } else if (form == Form::FromReal) {
    x = unscaled::real_to_complex(x, axes);
    if (inverse) x = conj(x);
  } else {
    x = unscaled::complex_to_complex(inverse ? x : conj(x), Shape(axes.begin(), axes.end() - 1), true);
    x = unscaled::complex_to_real(x, axes.back(), lengths.back());
  }
  return scaled(x, lengths, options.norm, inverse);
}

Tensor transform(std::string_view op, const Tensor& x, const Options& options, Form form, bool inverse) {
  if (options.n) check_length(op, *options.n);
  return transform(op, x, OptionsN{Shape{options.n.value_or(-1)}, Shape{options.axis}, options.norm}, form, inverse);
}

Tensor frequencies(std::string_view op, std::int64_t n, Form form, double spacing, const TensorOptions& options) {
  check_length(op, n);
  const DType dtype = options.dtype.value_or(float32);
  if (!is_floating(dtype)) fail<DTypeError>(op, ": needs a real floating dtype, not ", dtype);
  Tensor cycles = arange(form == Form::Complex ? n : n / 2 + 1, {int32, options.device});
  if (form == Form::Complex) cycles = where(cycles * 2 >= n, cycles - n, cycles);
  Tensor result = (cycles.to(widened(dtype)) / (static_cast<double>(n) * spacing)).to(dtype);
  return result.set_requires_grad(options.requires_grad);
}

Tensor shifted(std::string_view op, Tensor x, const Axes& axes, std::int64_t direction) {
  const AxisMask mask = normalize_axes(op, axes, rank_of(op, x));
  for (std::int64_t axis = 0; axis < x.ndim(); ++axis) {
    if (has_axis(mask, axis)) x = roll(x, {direction * (x.size(axis) / 2)}, axis);
  }
  return x;
}

}  // namespace

Tensor fft(const Tensor& x, const Options& options) { return transform("fft", x, options, Form::Complex, false); }
Tensor ifft(const Tensor& x, const Options& options) { return transform("ifft", x, options, Form::Complex, true); }
Tensor rfft(const Tensor& x, const Options& options) { return transform("rfft", x, options, Form::FromReal, false); }
Tensor irfft(const Tensor& x, const Options& options) { return transform("irfft", x, options, Form::ToReal, true); }
Tensor hfft(const Tensor& x, const Options& options) { return transform("hfft", x, options, Form::ToReal, false); }
Tensor ihfft(const Tensor& x, const Options& options) { return transform("ihfft", x, options, Form::FromReal, true); }

Tensor fftn(const Tensor& x, const OptionsN& options) { return transform("fftn", x, options, Form::Complex, false); }
Tensor ifftn(const Tensor& x, const OptionsN& options) { return transform("ifftn", x, options, Form::Complex, true); }
Tensor rfftn(const Tensor& x, const OptionsN& options) { return transform("rfftn", x, options, Form::FromReal, false); }
Tensor irfftn(const Tensor& x, const OptionsN& options) { return transform("irfftn", x, options, Form::ToReal, true); }

Tensor fftfreq(std::int64_t n, double spacing, const TensorOptions& options) {
  return frequencies("fftfreq", n, Form::Complex, spacing, options);
}

Tensor rfftfreq(std::int64_t n, double spacing, const TensorOptions& options) {
  return frequencies("rfftfreq", n, Form::FromReal, spacing, options);
}

Tensor fftshift(const Tensor& x, const Axes& axes) { return shifted("fftshift", x, axes, 1); }
Tensor ifftshift(const Tensor& x, const Axes& axes) { return shifted("ifftshift", x, axes, -1); }

std::int64_t next_fast_len(std::int64_t target) {
  check_length("next_fast_len", target);
  return kernel::fourier::next_fast_length(target);
}

}  // namespace frit::fft
