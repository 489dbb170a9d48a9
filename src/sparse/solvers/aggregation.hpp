#pragma once

#include "sparse/solvers/host_matrix.hpp"

// One coarsening by smoothed aggregation, which takes the constant vector for what smoothing leaves.
namespace frit::sparse::solvers {

template <class T>
struct Coarsening {
  HostMatrix<T> prolongation;   // It has no columns if no unknown is connected to another.
  std::vector<double> weights;  // For each aggregate, the sum of its members' diagonal magnitudes.
};

// An estimate from above of the spectral radius of `a` with its rows times `inverse_diagonal`.
template <class T>
double jacobi_radius(const HostMatrix<T>& a, const std::vector<T>& inverse_diagonal);

template <class T>
Coarsening<T> coarsen(const HostMatrix<T>& a, const std::vector<T>& inverse_diagonal, double radius, double theta);

}  // namespace frit::sparse::solvers
