#include <gtest/gtest.h>

#include <cmath>
#include <frit/frit.hpp>
#include <frit/special.hpp>
#include <numbers>

#include "largest_difference.hpp"

using namespace frit;

namespace {

Tensor points(double low, double high) { return linspace(low, high, 50, {.dtype = float64}); }

}  // namespace

TEST(Special, ValuesAreTheCLibrarys) {
  for (const double x : {-2.5, 0.3, 7.0}) {
    const Tensor at = full({}, x, {.dtype = float64});
    EXPECT_NEAR(special::gamma(at).item<double>() / std::tgamma(x), 1, 1e-14);
    EXPECT_NEAR(special::erfc(at).item<double>() / std::erfc(x), 1, 1e-14);
  }
}

TEST(Special, IdentitiesHold) {
  const Tensor x = points(0.1, 12);
  EXPECT_LT(largest_difference(x * (special::i0(x) * special::k1(x) + special::i1(x) * special::k0(x)), 1), 1e-13);
  const special::Airy airy = special::airy(x - 9);
  EXPECT_LT(largest_difference(airy.ai * airy.bip - airy.aip * airy.bi, std::numbers::inv_pi), 1e-13);
  EXPECT_LT(largest_difference(special::hyp1f1(2, 2, -x), exp(-x)), 1e-13);
  const Tensor y = points(0.01, 0.99);
  EXPECT_LT(largest_difference(special::betainc(2.5, x, special::betaincinv(2.5, x, y)), y), 1e-13);
  EXPECT_LT(largest_difference(special::hyp2f1(0.5, 0.5, 1, y) * (std::numbers::pi / 2), special::ellipk(y)), 1e-13);
  EXPECT_LT(largest_difference(special::eval_legendre(2, y), 1.5 * y * y - 0.5), 1e-13);
}

TEST(Special, GradientsFlowOrAreRefused) {
  Tensor x = points(0.1, 12);
  x.set_requires_grad();
  sum(special::gammaln(x)).backward();
  EXPECT_LT(largest_difference(x.grad(), special::digamma(x)), 1e-13);
  EXPECT_THROW(sum(special::hyp1f1(x, 2, 1)).backward(), AutogradError);
}
