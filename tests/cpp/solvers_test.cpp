#include <gtest/gtest.h>

#include <frit/frit.hpp>
#include <frit/sparse/direct.hpp>
#include <frit/sparse/preconditioners.hpp>
#include <frit/sparse/solvers.hpp>
#include <frit/sparse/spectrum.hpp>
#include <numbers>

#include "largest_difference.hpp"

using namespace frit;

namespace {

constexpr std::int64_t size = 60;

sparse::Matrix second_differences() {
  const Tensor one = ones({1}, {float64});
  return sparse::diags({-one, 2 * one, -one}, {-1, 0, 1}, {size, size});
}

// Its second differences are all 1.
Tensor parabola() {
  const Tensor i = arange(1, size + 1, 1, {float64});
  return i * (size + 1 - i) / 2;
}

}  // namespace

TEST(Solvers, IterativeAndDirectOnesFindTheParabola) {
  const sparse::Matrix a = second_differences();
  const Tensor b = ones({size}, {float64});
  for (const sparse::LinearOperator& m : {sparse::amg(a, {.max_coarse = 4}), sparse::ilu(a), sparse::ichol(a)}) {
    EXPECT_LT(largest_difference(sparse::cg(a, b, {.rtol = 1e-11, .preconditioner = m}).x, parabola()), 1e-7);
    EXPECT_LT(largest_difference(sparse::lgmres(a, b, {.rtol = 1e-11, .preconditioner = m}).x, parabola()), 1e-7);
  }
  for (const sparse::Factorization& factors : {sparse::splu(a), sparse::cholesky(a), sparse::qr(a)}) {
    EXPECT_LT(largest_difference(factors.solve(b), parabola()), 1e-9);
    EXPECT_LT(largest_difference(factors.refactor(a * 2).solve(b), parabola() / 2), 1e-9);
  }
  EXPECT_THROW(sparse::cg(a, b, {.maxiter = 3}), LinAlgError);
  EXPECT_THROW(sparse::cholesky(-a), LinAlgError);
}

TEST(Solvers, AGradientReachesWhatAFunctionUses) {
  const sparse::Matrix a = second_differences();
  const Tensor factor = full({}, 2, {.dtype = float64, .requires_grad = true});
  const sparse::LinearOperator scaled({size, size}, [=](const Tensor& x) { return factor * matmul(a, x); });
  sum(sparse::bicgstab(scaled, ones({size}, {float64}), {.rtol = 1e-10}).x).backward();
  EXPECT_LT(largest_difference(factor.grad(), -sum(parabola()) / 4), 1e-4);
}

TEST(Solvers, SpectraAreTheKnownOnes) {
  const sparse::Matrix a = second_differences();
  const Tensor all = 2 - 2 * cos(arange(1, size + 1, 1, {float64}) * (std::numbers::pi / (size + 1)));
  EXPECT_LT(largest_difference(sparse::eigsh(a, {.k = 3, .sigma = 0}).eigenvalues, all[Slice{0, 3}]), 1e-12);
  EXPECT_LT(largest_difference(sparse::eigs(a, {.k = 1}).eigenvalues, all[-1]), 1e-12);
  EXPECT_LT(largest_difference(sparse::svds(a, {.k = 2}).s, all[Slice{-2}]), 1e-12);
}
