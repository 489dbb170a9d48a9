// Cholesky, QR and the orderings share a file, since Eigen's headers are slow to compile.
#include "sparse/direct/eigen.hpp"

#include <Eigen/OrderingMethods>
#include <Eigen/SparseCholesky>
#include <Eigen/SparseQR>

namespace frit::sparse::solvers {
namespace {

template <class T>
struct CholeskyFactors final : Factors<T> {
  [[nodiscard]] std::vector<T> solve(const std::vector<T>& b, bool) const override {
    return from_eigen<T>(cholesky.solve(to_eigen(b)));
  }
  [[nodiscard]] std::int64_t nnz() const override { return cholesky.matrixL().nestedExpression().nonZeros(); }

  // Eigen sums the factor's counts without a check, so they get 64 bits.
  Eigen::SimplicialLLT<ByColumns<T, Eigen::Index>, Eigen::Upper, Eigen::NaturalOrdering<Eigen::Index>> cholesky;
};

template <class T>
struct QrFactors final : Factors<T> {
  [[nodiscard]] std::vector<T> solve(const std::vector<T>& b, bool adjoint) const override {
    Column<T> x = to_eigen(b);
    if (adjoint) {
      r.adjoint().template triangularView<Eigen::Lower>().solveInPlace(x);
      x.conservativeResizeLike(Column<T>::Zero(qr.rows()));
      return from_eigen<T>(qr.matrixQ() * x);
    }
    Column<T> rotated = qr.matrixQ().adjoint() * x;
    rotated.conservativeResize(qr.cols());
    r.template triangularView<Eigen::Upper>().solveInPlace(rotated);
    return from_eigen(rotated);
  }
  [[nodiscard]] std::int64_t nnz() const override { return r.nonZeros(); }

  Eigen::SparseQR<ByColumns<T>, GivenOrder> qr;
  Eigen::SparseMatrix<T, Eigen::RowMajor> r;  // Square, and with its entries in order, unlike Eigen's.
};

}  // namespace

template <class T>
std::unique_ptr<Factors<T>> cholesky_factors(const HostMatrix<T>& a) {
  auto factors = std::make_unique<CholeskyFactors<T>>();
  factors->cholesky.compute(to_eigen<Eigen::Index>(a));
  if (factors->cholesky.info() != Eigen::Success) return nullptr;
  return factors;
}

template <class T>
std::unique_ptr<Factors<T>> qr_factors(const HostMatrix<T>& a) {
  auto factors = std::make_unique<QrFactors<T>>();
  factors->qr.setPivotThreshold(0);  // No column moves. The caller judges the rank.
  factors->qr.compute(to_eigen(a));
  if (!factors->qr.lastErrorMessage().empty() || factors->qr.rank() < a.columns) return nullptr;
  factors->r = factors->qr.matrixR();
  factors->r.conservativeResize(a.columns, a.columns);
  for (int i = 0; i < a.columns; ++i) {
    if (factors->r.coeff(i, i) == T{}) return nullptr;
  }
  return factors;
}

std::vector<int> fill_reducing_order(int columns, const std::vector<int>& starts, const std::vector<int>& indices,
                                     bool symmetric) {
  const ByColumns<double> pattern =
      to_eigen(HostMatrix<double>{columns, starts, indices, std::vector<double>(indices.size(), 1)});
  Eigen::PermutationMatrix<Eigen::Dynamic, Eigen::Dynamic, int> permutation;
  std::vector<int> order(columns);
  // AMD gives the column for each place, and COLAMD the place for each column.
  if (symmetric) {
    Eigen::AMDOrdering<int>()(pattern, permutation);
    for (int i = 0; i < columns; ++i) order[i] = permutation.indices()[i];
  } else {
    Eigen::COLAMDOrdering<int>()(pattern, permutation);
    for (int i = 0; i < columns; ++i) order[permutation.indices()[i]] = i;
  }
  return order;
}

using Complex = std::complex<double>;
template std::unique_ptr<Factors<double>> cholesky_factors(const HostMatrix<double>&);
template std::unique_ptr<Factors<Complex>> cholesky_factors(const HostMatrix<Complex>&);
template std::unique_ptr<Factors<double>> qr_factors(const HostMatrix<double>&);
template std::unique_ptr<Factors<Complex>> qr_factors(const HostMatrix<Complex>&);

}  // namespace frit::sparse::solvers
