// The three transforms that `torch.fft` and `torch.stft` come down to.
#include <frit/fft.hpp>

#include "table.hpp"

namespace frit::aten {
namespace {

// ATen numbers the divisors of the transform at hand: none, the root of the length, and the length.
fft::OptionsN options_for(const Tensor& x, const Shape& axes, Int divisor, bool is_forward) {
  require(divisor >= 0 && divisor <= 2 && accumulated(x.dtype()) == x.dtype());
  return {.axes = axes, .norm = static_cast<fft::Norm>(is_forward ? divisor : 2 - divisor)};
}

}  // namespace

void add_fourier(Table& table) {
  table.add("_fft_c2c", [](const Tensor& x, const Shape& axes, Int divisor, bool is_forward) {
    return axes.empty() ? x : (is_forward ? fft::fftn : fft::ifftn)(x, options_for(x, axes, divisor, is_forward));
  });
  table.add("_fft_r2c", [](const Tensor& x, const Shape& axes, Int divisor, bool is_one_sided) {
    return (is_one_sided ? fft::rfftn : fft::fftn)(x, options_for(x, axes, divisor, true));
  });
  table.add("_fft_c2r", [](const Tensor& x, const Shape& axes, Int divisor, Int length) {
    require(!axes.empty());
    fft::OptionsN options = options_for(x, axes, divisor, false);
    options.s = Shape(axes.size(), -1);
    options.s->back() = length;
    return fft::irfftn(x, options);
  });
}

}  // namespace frit::aten
