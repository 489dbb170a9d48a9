#pragma once

// The solvers may be called from any thread, and must not start any.
#define EIGEN_DONT_PARALLELIZE

#include <Eigen/SparseCore>

#include "sparse/direct/factors.hpp"

namespace frit::sparse::solvers {

template <class T, class Position = int>
using ByColumns = Eigen::SparseMatrix<T, Eigen::ColMajor, Position>;
template <class T>
using Column = Eigen::Matrix<T, Eigen::Dynamic, 1>;

template <class Position = int, class T>
ByColumns<T, Position> to_eigen(const HostMatrix<T>& a) {
  const HostMatrix<T> adjoint = a.adjoint();
  ByColumns<T, Position> result(a.rows(), a.columns);
  result.resizeNonZeros(std::ssize(a.values));
  std::ranges::copy(adjoint.starts, result.outerIndexPtr());
  std::ranges::copy(adjoint.indices, result.innerIndexPtr());
  std::ranges::transform(adjoint.values, result.valuePtr(), [](T value) { return conjugate(value); });
  return result;
}

template <class T>
Column<T> to_eigen(const std::vector<T>& x) {
  return Eigen::Map<const Column<T>>(x.data(), std::ssize(x));
}

template <class T>
std::vector<T> from_eigen(const Column<T>& x) {
  return {x.data(), x.data() + x.size()};
}

// Eigen's own natural order is an empty permutation, to which its LU does not add the order of its elimination tree.
struct GivenOrder {
  template <class Pattern, class Permutation>
  void operator()(const Pattern& pattern, Permutation& permutation) const {
    permutation.setIdentity(pattern.cols());
  }
};

}  // namespace frit::sparse::solvers
