#include <gtest/gtest.h>

#include <frit/frit.hpp>
#include <frit/linalg.hpp>

#include "largest_difference.hpp"

using namespace frit;

TEST(Linalg, FactorsMultiplyBack) {
  manual_seed(0);
  const Tensor re = randn({2, 7, 4}, {.dtype = float64});
  for (const Tensor& a : {re, make_complex(re, flip(re)), transpose(re)}) {
    const auto [p, l, u] = linalg::lu(a);
    EXPECT_LT(largest_difference(matmul(p, matmul(l, u)), a), 1e-13);
    const auto [q, r] = linalg::qr(a, {.mode = linalg::QrMode::Complete});
    EXPECT_LT(largest_difference(matmul(q, r), a), 1e-13);
    const auto [left, s, right] = linalg::svd(a, {.full_matrices = false});
    EXPECT_LT(largest_difference(matmul(left * expand_dims(s, -2), right), a), 1e-13);

    const Tensor square = a[{ellipsis, Slice{0, 4}, Slice{0, 4}}];
    const auto [w, v] = linalg::eig(square);
    EXPECT_LT(largest_difference(matmul(square, v), v * expand_dims(w, -2)), 1e-13);
    const auto [t, z] = linalg::schur(square);
    EXPECT_LT(largest_difference(matmul(square, z), matmul(z, t)), 1e-13);
  }
}

TEST(Linalg, ASolveHasAGradient) {
  const Tensor a = asarray(std::vector<double>{2, 1, 0, 4}, {2, 2}, {.requires_grad = true});
  const Tensor x = linalg::solve(a, asarray({4, 8}));
  EXPECT_EQ(x.to_vector<double>(), (std::vector<double>{1, 2}));
  sum(x).backward();
  EXPECT_EQ(a.grad().to_vector<double>(), (std::vector<double>{-0.5, -1, -0.125, -0.25}));
}

TEST(Linalg, AnIndefiniteMatrixIsReported) {
  const Tensor a = stack({eye(2), -eye(2, 2)});
  EXPECT_THROW(linalg::cholesky(a), LinAlgError);
  const Tensor factors = linalg::cholesky(a, {.check = false});
  EXPECT_EQ(any(isnan(factors), {1, 2}).to_vector<bool>(), (std::vector<bool>{false, true}));
}
