#include <gtest/gtest.h>

#include <frit/fft.hpp>
#include <frit/ops.hpp>
#include <frit/random.hpp>
#include <numbers>

#include "largest_difference.hpp"

namespace {

using namespace frit;

TEST(Fft, FindsAWavesFrequency) {
  for (const std::int64_t n : {7, 30, 101, 4096, 6006}) {
    const Tensor wave = cos(arange(n, {float64}) * (2 * std::numbers::pi * 3 / static_cast<double>(n)));
    const Tensor terms = fft::rfft(wave, {.norm = fft::Norm::Forward});
    EXPECT_LT(largest_difference(terms, (arange(n / 2 + 1) == 3).to(float64) / 2), 1e-14) << n;
    EXPECT_LT(largest_difference(fft::irfft(terms, {.n = n, .norm = fft::Norm::Forward}), wave), 1e-13) << n;
  }
}

TEST(Fft, KeepsEnergyAndItsGradient) {
  const Tensor x = randn({5, 19, 12}, {.requires_grad = true});
  sum(square(abs(fft::fftn(x, {.norm = fft::Norm::Ortho})))).backward();
  EXPECT_LT(largest_difference(x.grad(), 2 * x.detach()), 1e-4);
}

}  // namespace
