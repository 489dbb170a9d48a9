#include "sparse/solvers/aggregation.hpp"

#include <algorithm>

namespace frit::sparse::solvers {
namespace {

constexpr int none = -1;

// For each entry, whether it is a strong connection. Every row's largest one is.
template <class T>
std::vector<std::uint8_t> strong_entries(const HostMatrix<T>& a, const std::vector<T>& inverse_diagonal, double theta) {
  std::vector<double> scales(a.rows());
  for (int i = 0; i < a.rows(); ++i) scales[i] = std::sqrt(std::abs(inverse_diagonal[i]));
  const auto strength = [&](int i, int k) {
    return a.indices[k] == i ? 0 : std::abs(a.values[k]) * scales[i] * scales[a.indices[k]];
  };
  std::vector<double> strongest(a.rows());
  for (int i = 0; i < a.rows(); ++i) {
    for (int k = a.starts[i]; k < a.starts[i + 1]; ++k) strongest[i] = std::max(strongest[i], strength(i, k));
  }
  std::vector<std::uint8_t> strong(a.indices.size());
  for (int i = 0; i < a.rows(); ++i) {
    for (int k = a.starts[i]; k < a.starts[i + 1]; ++k) {
      const double own = strength(i, k);
      strong[k] = own > 0 && own >= theta * std::min(strongest[i], strongest[a.indices[k]]);
    }
  }
  return strong;
}

struct Aggregates {
  std::vector<int> of;  // `none` for an unknown without connections, which smoothing alone solves.
  int count = 0;
};

// An unknown whose neighbours are all free founds an aggregate with them. The rest then join a neighbour's.
Aggregates aggregate(const std::vector<int>& starts, const std::vector<int>& indices,
                     const std::vector<std::uint8_t>& strong) {
  const int rows = static_cast<int>(starts.size()) - 1;
  Aggregates found{std::vector<int>(rows, none)};
  for (int i = 0; i < rows; ++i) {
    bool connected = false;
    bool all_free = found.of[i] == none;
    for (int k = starts[i]; k < starts[i + 1] && all_free; ++k) {
      connected = connected || strong[k] != 0;
      all_free = strong[k] == 0 || found.of[indices[k]] == none;
    }
    if (!connected || !all_free) continue;
    for (int k = starts[i]; k < starts[i + 1]; ++k) {
      if (strong[k] != 0) found.of[indices[k]] = found.count;
    }
    found.of[i] = found.count++;
  }
  const std::vector<int> founded = found.of;
  for (int i = 0; i < rows; ++i) {
    for (int k = starts[i]; k < starts[i + 1] && found.of[i] == none; ++k) {
      if (strong[k] != 0) found.of[i] = founded[indices[k]];
    }
  }
  return found;
}

}  // namespace

// The power method comes from below, so it gets a margin. The largest row sum is a bound, but often a loose one.
template <class T>
double jacobi_radius(const HostMatrix<T>& a, const std::vector<T>& inverse_diagonal) {
  constexpr int steps = 12;
  constexpr double margin = 1.15;
  double bound = 0;
  for (int i = 0; i < a.rows(); ++i) {
    double total = 0;
    for (int k = a.starts[i]; k < a.starts[i + 1]; ++k) total += std::abs(a.values[k]);
    bound = std::max(bound, total * std::abs(inverse_diagonal[i]));
  }
  const std::vector<double> start = scattered(a.rows());
  std::vector<T> x(a.rows());
  std::vector<T> y(a.rows());
  for (int i = 0; i < a.rows(); ++i) x[i] = start[i] * std::sqrt(std::abs(inverse_diagonal[i]));
  double estimate = 0;
  for (int step = 0; step < steps && margin * estimate < bound; ++step) {
    // Lengths are weighted by the diagonal, which makes the operator of a Hermitian matrix self-adjoint.
    double before = 0;
    double after = 0;
    for (int i = 0; i < a.rows(); ++i) {
      T total{};
      for (int k = a.starts[i]; k < a.starts[i + 1]; ++k) total += a.values[k] * x[a.indices[k]];
      y[i] = total * inverse_diagonal[i] / bound;
      if (inverse_diagonal[i] == T{}) continue;
      const double weight = 1 / std::abs(inverse_diagonal[i]);
      before += weight * std::norm(x[i]);
      after += weight * std::norm(y[i]);
    }
    estimate = bound * std::sqrt(after / before);
    x.swap(y);
  }
  return std::max(estimate > 0 ? std::min(margin * estimate, bound) : bound, 1.0);
}

// One step of Jacobi's iteration smooths each aggregate's indicator. Weak entries count towards the diagonal, so they
// make no fill.
template <class T>
Coarsening<T> coarsen(const HostMatrix<T>& a, const std::vector<T>& inverse_diagonal, double radius, double theta) {
  const std::vector<std::uint8_t> strong = strong_entries(a, inverse_diagonal, theta);
  const Aggregates aggregates = aggregate(a.starts, a.indices, strong);
  const double omega = 4 / (3 * radius);
  Coarsening<T> result{{aggregates.count}, std::vector<double>(aggregates.count)};
  RowSums<T> row(aggregates.count);
  for (int i = 0; i < a.rows(); ++i) {
    if (const int own = aggregates.of[i]; own != none) {
      row.add(own, 1);
      for (int k = a.starts[i]; k < a.starts[i + 1]; ++k) {
        const int target = strong[k] != 0 ? aggregates.of[a.indices[k]] : own;
        if (target != none) row.add(target, -omega * inverse_diagonal[i] * a.values[k]);
        if (a.indices[k] == i) result.weights[own] += std::abs(a.values[k]);
      }
    }
    row.finish(result.prolongation);
  }
  return result;
}

using Complex = std::complex<double>;
template double jacobi_radius(const HostMatrix<double>&, const std::vector<double>&);
template double jacobi_radius(const HostMatrix<Complex>&, const std::vector<Complex>&);
template Coarsening<double> coarsen(const HostMatrix<double>&, const std::vector<double>&, double, double);
template Coarsening<Complex> coarsen(const HostMatrix<Complex>&, const std::vector<Complex>&, double, double);

}  // namespace frit::sparse::solvers
