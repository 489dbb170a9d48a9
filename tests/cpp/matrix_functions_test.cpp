#include <gtest/gtest.h>

#include <cmath>
#include <frit/decompositions.hpp>
#include <frit/frit.hpp>
#include <frit/matrix_functions.hpp>
#include <frit/polynomial.hpp>

#include "largest_difference.hpp"

using namespace frit;

namespace {

class MatrixFunctions : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override { set_default_device(GetParam()); }
  void TearDown() override { set_default_device("cpu"); }
};

INSTANTIATE_TEST_SUITE_P(Each, MatrixFunctions, testing::Values("cpu", "vulkan", "webgpu"));

Tensor matrix(double a, double b, double c, double d) { return reshape(asarray({a, b, c, d}), {2, 2}); }
TEST_P(MatrixFunctions, OfAJordanBlock) {
  Tensor a = matrix(4, 1, 0, 4);
  EXPECT_LT(largest_difference(linalg::sqrtm(a), matrix(2, 0.25, 0, 2)), 1e-6);
  EXPECT_LT(largest_difference(linalg::fractional_matrix_power(a, 1.5), matrix(8, 3, 0, 8)), 1e-6);
  EXPECT_LT(largest_difference(linalg::expm(linalg::logm(a)), a), 1e-5);
  EXPECT_LT(largest_difference(linalg::signm(-a), matrix(-1, 0, 0, -1)), 1e-6);
  const Tensor sine = linalg::funm(a, [](const Tensor& z) { return sin(z); });
  EXPECT_LT(largest_difference(sine, matrix(std::sin(4), std::cos(4), 0, std::sin(4))), 1e-6);
  a.set_requires_grad();
  EXPECT_LT(largest_difference(grad(linalg::trace(linalg::logm(a)), a), matrix(0.25, 0, -0.0625, 0.25)), 1e-6);
  EXPECT_THROW((void)linalg::sqrtm(matrix(0, 1, 0, 0)), LinAlgError);
}

TEST_P(MatrixFunctions, DecompositionsRestoreTheirInput) {
  const auto [u, p] = linalg::polar(matrix(0, -3, 2, 0));
  EXPECT_LT(largest_difference(u, matrix(0, -1, 1, 0)) + largest_difference(p, matrix(2, 0, 0, 3)), 1e-5);
  const Tensor x = einsum("i,j,k->ijk", {asarray({1.0, 2.0}), asarray({1.0, -1.0}), asarray({0.5, 1.0})});
  EXPECT_LT(largest_difference(linalg::reconstruct(linalg::tucker(x, {1})), x), 1e-5);
  EXPECT_LT(largest_difference(linalg::reconstruct(linalg::cp(x, 1)), x), 1e-5);
  EXPECT_LT(largest_difference(linalg::reconstruct(linalg::tensor_train(x, {.max_ranks = {1}})), x), 1e-5);
}

TEST_P(MatrixFunctions, Polynomials) {
  const Tensor p = special::polymul(special::poly(asarray({1, 2})), asarray({1, -3}));
  EXPECT_EQ(p.to_vector<float>(), (std::vector<float>{1, -6, 11, -6}));
  EXPECT_EQ(special::polyval(p, 4).item<float>(), 6);
  EXPECT_LT(largest_difference(sort(real(special::roots(p))), asarray({1, 2, 3})), 1e-6);
}

}  // namespace
