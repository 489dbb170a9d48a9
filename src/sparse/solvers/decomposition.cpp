#include "sparse/solvers/decomposition.hpp"

#include <algorithm>
#include <numeric>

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

// Square methods order the rows like the columns, which keeps the diagonal. For QR, rows go by their first column, so
// that each reflection touches few.
Analysis analyse(DirectMethod method, int columns, const std::vector<int>& starts, const std::vector<int>& indices) {
  Analysis found{starts, indices, {}, {}};
  if (columns > 0) found.columns = fill_reducing_order(columns, starts, indices, method == DirectMethod::Cholesky);
  if (method != DirectMethod::Qr) {
    found.rows = found.columns;
    return found;
  }
  const std::vector<int> places = places_of(found.columns);
  std::vector<int> first(starts.size() - 1, columns);
  for (int i = 0; i < std::ssize(first); ++i) {
    for (int k = starts[i]; k < starts[i + 1]; ++k) first[i] = std::min(first[i], places[indices[k]]);
    if (first[i] < columns) found.rows.push_back(i);
  }
  std::ranges::stable_sort(found.rows, {}, [&](int i) { return first[i]; });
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
double euclidean(const std::vector<T>& x) {
  return std::sqrt(std::accumulate(x.begin(), x.end(), 0.0, [](double sum, T each) { return sum + std::norm(each); }));
}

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
  const HostMatrix<T> matrix = arranged(a);
  if (matrix.rows() < matrix.columns) refuse("too few rows have entries");
  if (method == DirectMethod::Lu) factors_ = lu_factors(matrix);
  if (method == DirectMethod::Cholesky) factors_ = cholesky_factors(matrix);
  if (method == DirectMethod::Qr) factors_ = qr_factors(matrix);
  if (!factors_) refuse(method == DirectMethod::Cholesky ? "a pivot is not positive" : "a pivot is zero");
  check_condition(matrix);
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
      double largest = 0;
      for (int k = a.starts[i]; k < a.starts[i + 1]; ++k) largest = std::max(largest, std::abs(a.values[k]));
      if (largest == 0) refuse(text("row ", i, " is zero"));
      row_scales_[i] = inverse_power(largest);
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
template <class T>
void Decomposition<T>::check_condition(const HostMatrix<T>& factorized) const {
  constexpr double worst_condition = 1e14;
  const std::vector<double> start = scattered(factorized.rows());
  const std::vector<T> once = factors_->solve({start.begin(), start.end()}, false);
  const double growth = euclidean(factors_->solve(once, true)) / euclidean(once);
  std::vector<double> squares(factorized.columns);
  for (std::size_t k = 0; k < factorized.values.size(); ++k)
    squares[factorized.indices[k]] += std::norm(factorized.values[k]);
  const double condition = growth * std::sqrt(std::ranges::max(squares));
  if (!(condition < worst_condition))
    refuse(text("its condition number is ", std::isfinite(condition) ? "at least " + rounded(condition) : "infinite"));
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
  const std::vector<T> found = factors_->solve(side, adjoint);
  for (std::size_t i = 0; i < to.size(); ++i) x[to[i]] = found[i] * after[to[i]];
}

template class Decomposition<double>;
template class Decomposition<std::complex<double>>;

}  // namespace frit::sparse::solvers
