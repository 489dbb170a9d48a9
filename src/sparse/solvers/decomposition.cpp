#include "sparse/solvers/decomposition.hpp"

#include <algorithm>
#include <limits>
#include <list>

#include "core/text.hpp"
#include "sparse/solvers/vectors.hpp"

namespace frit::sparse::solvers {
namespace {

// A power of two near 1 / size, which scales without rounding.
double inverse_power(double size) { return std::ldexp(1.0, std::clamp(-std::ilogb(size), -1000, 1000)); }

std::vector<int> places_of(const std::vector<int>& order) {
  std::vector<int> places(order.size());
  for (int place = 0; place < std::ssize(order); ++place) places[order[place]] = place;
  return places;
}

// Each column's parent in the elimination tree of A^H A, or the number of columns for a root. `neighbours` has, for
// each column, the first columns of its rows.
std::vector<int> column_tree(const std::vector<std::vector<int>>& neighbours) {
  const int columns = static_cast<int>(neighbours.size());
  std::vector<int> parents(columns, columns);
  std::vector<int> ancestors(columns, columns);
  for (int j = 0; j < columns; ++j) {
    for (int i : neighbours[j]) {
      for (; i < j; i = std::exchange(ancestors[i], j)) {
        if (ancestors[i] == columns) parents[i] = j;
      }
    }
  }
  return parents;
}

// A reflection fills its diagonal's row, so that must be one that it touches anyway. A row waits at its first column;
// each column takes one, and leaves the rest to its parent. Empty if some column finds none.
std::vector<int> rows_for_reflections(const Analysis& analysis) {
  const std::vector<int> places = places_of(analysis.columns);
  const int columns = static_cast<int>(places.size());
  std::vector<std::list<int>> waiting(columns + 1);
  std::vector<std::vector<int>> neighbours(columns);
  for (int i = 0; i + 1 < std::ssize(analysis.starts); ++i) {
    const auto row =
        std::span(analysis.indices).subspan(analysis.starts[i], analysis.starts[i + 1] - analysis.starts[i]);
    int first = columns;
    for (const int j : row) first = std::min(first, places[j]);
    for (const int j : row) neighbours[places[j]].push_back(first);
    if (!row.empty()) waiting[first].push_back(i);
  }
  const std::vector<int> parents = column_tree(neighbours);
  std::vector<int> rows;
  for (int j = 0; j < columns; ++j) {
    if (waiting[j].empty()) return {};
    rows.push_back(waiting[j].front());
    waiting[j].pop_front();
    waiting[parents[j]].splice(waiting[parents[j]].end(), waiting[j]);
  }
  rows.insert(rows.end(), waiting[columns].begin(), waiting[columns].end());
  return rows;
}

// Square methods order the rows like the columns, which keeps the diagonal.
Analysis analyse(DirectMethod method, int columns, const std::vector<int>& starts, const std::vector<int>& indices) {
  Analysis found{starts, indices, {}, {}};
  if (columns > 0) found.columns = fill_reducing_order(columns, starts, indices, method == DirectMethod::Cholesky);
  found.rows = method == DirectMethod::Qr ? rows_for_reflections(found) : found.columns;
  return found;
}

// Up to the rounding of float32, measured against the diagonal.
template <class T>
void require_hermitian(const HostMatrix<T>& a, const std::vector<double>& scales) {
  for (int i = 0; i < a.rows(); ++i) {
    for (int k = a.starts[i]; k < a.starts[i + 1]; ++k) {
      const int j = a.indices[k];
      const auto end = a.indices.begin() + a.starts[j + 1];
      const auto found = std::lower_bound(a.indices.begin() + a.starts[j], end, i);
      const T mirrored = found != end && *found == i ? conjugate(a.values[found - a.indices.begin()]) : T{};
      if (std::abs(a.values[k] - mirrored) * scales[i] * scales[j] > 1e-6)
        fail<LinAlgError>("cholesky: the matrix is not Hermitian in row ", i, " and column ", j, "; use splu");
    }
  }
}

template <class T>
double largest(const std::vector<T>& x) {
  double found = 0;
  for (const T value : x) found = std::max(found, std::abs(value));
  return found;
}

template <class T>
struct Residual {
  Residual(const HostMatrix<T>& a, const std::vector<T>& x, std::vector<T> b, bool adjoint)
      : values(std::move(b)), sizes(values.size()) {
    for (int i = 0; i < a.rows(); ++i) {
      for (int k = a.starts[i]; k < a.starts[i + 1]; ++k) {
        const int target = adjoint ? a.indices[k] : i;
        const T term = adjoint ? conjugate(a.values[k]) * x[i] : a.values[k] * x[a.indices[k]];
        values[target] -= term;
        sizes[target] += std::abs(std::real(term)) + std::abs(std::imag(term));
      }
    }
  }

  std::vector<T> values;
  std::vector<double> sizes;  // |a| |x|, the scale of its rounding.
};

}  // namespace

std::string_view name_of(DirectMethod method) {
  if (method == DirectMethod::Lu) return "splu";
  return method == DirectMethod::Cholesky ? "cholesky" : "qr";
}

template <class T>
Decomposition<T>::Decomposition(DirectMethod method, const HostMatrix<T>& a, std::shared_ptr<const Analysis> analysis)
    : method_(method), analysis_(std::move(analysis)), row_scales_(a.rows(), 1), column_scales_(a.columns) {
  if (analysis_ && (analysis_->starts != a.starts || analysis_->indices != a.indices))
    fail<ValueError>("refactor: the matrix has another pattern than the one that was analysed");
  find_scales(a);
  if (!analysis_) analysis_ = std::make_shared<const Analysis>(analyse(method, a.columns, a.starts, a.indices));
  if (a.columns == 0) return;
  if (analysis_->rows.empty()) refuse("its pattern has too few entries");
  matrix_ = arranged(a);
  if (method == DirectMethod::Lu) factors_ = lu_factors(matrix_);
  if (method == DirectMethod::Cholesky) factors_ = cholesky_factors(matrix_);
  if (method == DirectMethod::Qr) factors_ = qr_factors(matrix_);
  if (!factors_) refuse(method == DirectMethod::Cholesky ? "a pivot is not positive" : "a pivot is zero");
  check_condition();
}

// Scaling rows would change a least-squares problem, so QR scales only columns.
template <class T>
void Decomposition<T>::find_scales(const HostMatrix<T>& a) {
  if (method_ == DirectMethod::Cholesky) {
    const std::vector<T> diagonal = a.diagonal();
    for (int i = 0; i < a.rows(); ++i) {
      if (std::real(diagonal[i]) <= 0) refuse(text("the diagonal is not positive in row ", i));
      row_scales_[i] = column_scales_[i] = inverse_power(std::sqrt(std::real(diagonal[i])));
    }
    return require_hermitian(a, row_scales_);
  }
  std::vector<double> column_sizes(a.columns);
  for (int i = 0; i < a.rows(); ++i) {
    if (method_ == DirectMethod::Lu) {
      double size = 0;
      for (int k = a.starts[i]; k < a.starts[i + 1]; ++k) size = std::max(size, std::abs(a.values[k]));
      if (size == 0) refuse(text("row ", i, " is zero"));
      row_scales_[i] = inverse_power(size);
    }
    for (int k = a.starts[i]; k < a.starts[i + 1]; ++k)
      column_sizes[a.indices[k]] = std::max(column_sizes[a.indices[k]], std::abs(a.values[k]) * row_scales_[i]);
  }
  for (int j = 0; j < a.columns; ++j) {
    if (column_sizes[j] == 0) refuse(text(method_ == DirectMethod::Qr ? "row or column " : "column ", j, " is zero"));
    column_scales_[j] = inverse_power(column_sizes[j]);
  }
}

template <class T>
HostMatrix<T> Decomposition<T>::arranged(const HostMatrix<T>& a) const {
  const std::vector<int> places = places_of(analysis_->columns);
  HostMatrix<T> result{a.columns};
  RowSums<T> row(a.columns);
  for (const int i : analysis_->rows) {
    for (int k = a.starts[i]; k < a.starts[i + 1]; ++k)
      row.add(places[a.indices[k]], a.values[k] * row_scales_[i] * column_scales_[a.indices[k]]);
    row.finish(result);
  }
  return result;
}

// Rounding seldom leaves a singular matrix a pivot of exactly zero. Two solves find the direction that it shrinks most.
// The condition is how far relative changes of the entries move a solution along it, which bad scaling does not raise.
template <class T>
void Decomposition<T>::check_condition() const {
  constexpr double worst_condition = 1e14;
  const std::vector<double> start = scattered(matrix_.rows());
  std::vector<T> b(start.begin(), start.end());
  std::vector<T> x = factors_->solve(b, false);
  const double size = largest(x);
  double squared = 0;
  for (T& value : x) squared += std::norm(value /= size);
  for (T& value : b) value /= size;
  const std::vector<T> left = factors_->solve(x, true);
  const Residual<T> residual(matrix_, x, std::move(b), false);
  double possible = 0;
  T actual{};  // The factors' own error, which is larger if their entries have grown.
  for (int i = 0; i < matrix_.rows(); ++i) {
    possible += std::abs(left[i]) * residual.sizes[i];
    actual += conjugate(left[i]) * residual.values[i];
  }
  const double condition = std::max(possible, std::abs(actual) / std::numeric_limits<double>::epsilon()) / squared;
  if (!(condition < worst_condition))
    refuse(text("its condition number is ", std::isfinite(condition) ? "about " + rounded(condition) : "infinite"));
}

// Partial pivoting alone does not keep the residual small. Refinement goes on while it halves the worst row's.
template <class T>
std::vector<T> Decomposition<T>::refined(const std::vector<T>& b, bool adjoint) const {
  constexpr double good_enough = 1e-14;
  constexpr double acceptable = 1e-10;
  std::vector<T> x = factors_->solve(b, adjoint);
  for (double before = std::numeric_limits<double>::max();;) {
    const Residual<T> residual(matrix_, x, b, adjoint);
    double worst = 0;
    for (std::size_t i = 0; i < b.size(); ++i) {
      if (residual.sizes[i] > 0) worst = std::max(worst, std::abs(residual.values[i]) / residual.sizes[i]);
    }
    if (worst <= good_enough || worst > std::exchange(before, worst) / 2) {
      if (const double error = largest(residual.values) / largest(residual.sizes); error > acceptable)
        fail<LinAlgError>("splu: the factors are so inexact that a residual of ", rounded(error), " is left; use qr");
      return x;
    }
    const std::vector<T> correction = factors_->solve(residual.values, adjoint);
    for (std::size_t i = 0; i < x.size(); ++i) x[i] += correction[i];
  }
}

template <class T>
void Decomposition<T>::refuse(std::string_view reason) const {
  const std::string_view fault = method_ == DirectMethod::Cholesky ? "not positive definite"
                                 : method_ == DirectMethod::Qr     ? "rank-deficient"
                                                                   : "singular";
  fail<LinAlgError>(name_of(method_), ": the matrix is ", fault, ": ", reason);
}

template <class T>
void Decomposition<T>::solve(std::span<const T> b, std::span<T> x, bool adjoint) const {
  if (!factors_) return;
  const std::vector<int>& from = adjoint ? analysis_->columns : analysis_->rows;
  const std::vector<int>& to = adjoint ? analysis_->rows : analysis_->columns;
  const std::vector<double>& before = adjoint ? column_scales_ : row_scales_;
  const std::vector<double>& after = adjoint ? row_scales_ : column_scales_;
  std::vector<T> side(from.size());
  for (std::size_t i = 0; i < from.size(); ++i) side[i] = b[from[i]] * before[from[i]];
  const std::vector<T> found = method_ == DirectMethod::Lu ? refined(side, adjoint) : factors_->solve(side, adjoint);
  for (std::size_t i = 0; i < to.size(); ++i) x[to[i]] = found[i] * after[to[i]];
}

template class Decomposition<double>;
template class Decomposition<std::complex<double>>;

}  // namespace frit::sparse::solvers
