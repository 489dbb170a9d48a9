#include "sparse/direct/eigen.hpp"

#include <Eigen/SparseLU>

namespace frit::sparse::solvers {
namespace {

template <class T>
struct LuFactors final : Factors<T> {
  [[nodiscard]] std::vector<T> solve(const std::vector<T>& b, bool adjoint) const override {
    const Column<T> side = to_eigen(b);
    return from_eigen(adjoint ? Column<T>(lu.adjoint().solve(side)) : Column<T>(lu.solve(side)));
  }
  [[nodiscard]] std::int64_t nnz() const override { return lu.nnzL() + lu.nnzU(); }

  mutable Eigen::SparseLU<ByColumns<T>, GivenOrder> lu;  // Its `adjoint` changes nothing, but is not const.
};

}  // namespace

template <class T>
std::unique_ptr<Factors<T>> lu_factors(const HostMatrix<T>& a) {
  auto factors = std::make_unique<LuFactors<T>>();
  factors->lu.compute(to_eigen(a));
  // Only the message tells a lack of memory from a zero pivot, and `info` is not always set.
  const std::string failure = factors->lu.lastErrorMessage();
  if (failure.find("MEMORY") != std::string::npos) throw std::bad_alloc();
  if (!failure.empty()) return nullptr;
  return factors;
}

template std::unique_ptr<Factors<double>> lu_factors(const HostMatrix<double>&);
template std::unique_ptr<Factors<std::complex<double>>> lu_factors(const HostMatrix<std::complex<double>>&);

}  // namespace frit::sparse::solvers
