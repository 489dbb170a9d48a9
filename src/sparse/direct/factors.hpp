#pragma once

#include <memory>

#include "sparse/solvers/host_matrix.hpp"

// What Eigen does for the direct solvers. It gets matrices that are already scaled and ordered, with no empty row or
// column and at least as many rows as columns.
namespace frit::sparse::solvers {

template <class T>
class Factors {
 public:
  Factors() = default;
  Factors(const Factors&) = delete;
  Factors& operator=(const Factors&) = delete;
  virtual ~Factors() = default;

  // The pseudo-inverse, or its adjoint, times `b`.
  [[nodiscard]] virtual std::vector<T> solve(const std::vector<T>& b, bool adjoint) const = 0;
  [[nodiscard]] virtual std::int64_t nnz() const = 0;
};

// Null after a zero pivot.
template <class T>
std::unique_ptr<Factors<T>> lu_factors(const HostMatrix<T>& a);
// Null after a pivot that is not positive.
template <class T>
std::unique_ptr<Factors<T>> cholesky_factors(const HostMatrix<T>& a);
// Null after a zero pivot.
template <class T>
std::unique_ptr<Factors<T>> qr_factors(const HostMatrix<T>& a);

// The columns of a CSR pattern in an order that reduces the fill of LU and QR, or if it is `symmetric`, of Cholesky.
std::vector<int> fill_reducing_order(int columns, const std::vector<int>& starts, const std::vector<int>& indices,
                                     bool symmetric);

}  // namespace frit::sparse::solvers
